"""Tool calls, in each family's format."""

import pytest

import airc
from airc._tool_formats import FORMATS, format_for
from talkers import TEMPLATE, TOOLS, WEATHER, script

ARGUMENTS = '{"city": "Köln", "days": 2}'
OBJECT = f'{{"name": "weather", "arguments": {ARGUMENTS}}}'
CLOCK = '{"name": "clock", "arguments": {}}'
CALLS = [("weather", {"city": "Köln", "days": 2}), ("clock", {})]


def deepseek(text):
    return text.replace("(", "<\uff5ctool▁").replace(")", "\uff5c>")


# As the families' chat templates spell them.
SPELLINGS = {
    "hermes": f"<tool_call>\n{OBJECT}\n</tool_call>\n<tool_call>\n{CLOCK}\n</tool_call>",
    "qwen3_5": "<tool_call>\n<function=weather>\n<parameter=city>\nKöln\n</parameter>\n<parameter=days>\n2\n"
    "</parameter>\n</function>\n</tool_call>\n<tool_call>\n<function=clock>\n</function>\n</tool_call>",
    "gemma4": '<|tool_call>call:weather{city:<|"|>Köln<|"|>,days:2}<tool_call|><|tool_call>call:clock{}<tool_call|>',
    "lfm2": '<|tool_call_start|>[weather(city="Köln", days=2), clock()]<|tool_call_end|>',
    "olmo3": "<function_calls>weather(city='Köln', days=2)\nclock()</function_calls>",
    "granite3": f"<|tool_call|>[{OBJECT}, {CLOCK}]",
    "mistral": f'[TOOL_CALLS][{OBJECT[:-1]}, "id": "abcdefgh1"}}, {CLOCK}]',
    "mistral_args": f"[TOOL_CALLS]weather[CALL_ID]abcdefgh1[ARGS]{ARGUMENTS}[TOOL_CALLS]clock[ARGS]{{}}",
    "deepseek_v3": deepseek(
        f"(calls▁begin)(call▁begin)function(sep)weather\n```json\n{ARGUMENTS}\n```(call▁end)\n"
        "(call▁begin)function(sep)clock\n```json\n{}\n```(call▁end)(calls▁end)"
    ),
    "deepseek_v3_1": deepseek(
        f"(calls▁begin)(call▁begin)weather(sep){ARGUMENTS}(call▁end)(call▁begin)clock(sep){{}}(call▁end)(calls▁end)"
    ),
    "gpt_oss": f"<|channel|> to=functions.weather <|constrain|>json<|message|>{ARGUMENTS}",
    "llama3": f'<|python_tag|>{{"name": "weather", "parameters": {ARGUMENTS}}}',
}


def speak(monkeypatch, decoder, name):
    template = TEMPLATE.replace("<tool_call>", "<call>") + f"{{# {FORMATS[name].sign} #}}"
    assert format_for(template) is FORMATS[name]
    monkeypatch.setattr(decoder._text, "template", template)


def reply(decoder, tools=TOOLS, **options):
    made = decoder.generate("Hi", tools=tools, **options)
    return "".join(made), [(call.name, call.arguments) for call in made.tool_calls], made.finish_reason


def fits(call):
    return call == ("clock", {}) or (call[1]["city"] in ("Oslo", "Köln") and call[1]["days"] in range(1, 10))


@pytest.mark.parametrize("name", FORMATS)
def test_a_familys_calls_are_taken_out_of_its_text(talker, monkeypatch, name):
    speak(monkeypatch, talker, name)
    script(monkeypatch, talker, "So: " + SPELLINGS[name])
    assert reply(talker) == ("So: ", CALLS[: 1 if FORMATS[name].between is None else 2], "tool_calls")


@pytest.mark.parametrize("name", FORMATS)
def test_noise_can_be_forced_into_a_familys_call(talker, monkeypatch, name):
    speak(monkeypatch, talker, name)
    named = {"type": "function", "function": {"name": "weather"}}
    text, (call,), reason = reply(talker, tool_choice=named, temperature=2)
    assert (text, call[0], fits(call), reason) == ("", "weather", True, "tool_calls")


@pytest.mark.parametrize("name", [name for name in FORMATS if FORMATS[name].between is not None])
def test_a_required_call_may_be_several(talker, monkeypatch, name):
    speak(monkeypatch, talker, name)
    script(monkeypatch, talker, FORMATS[name].spell([("weather", ARGUMENTS), ("clock", "{}")]))
    assert reply(talker, tool_choice="required") == ("", CALLS, "tool_calls")


@pytest.mark.parametrize(
    ("name", "spelt", "arguments"),
    [
        ("hermes", '<tool_call>{"name": "f", "arguments": "{\\"s\\": \\"</tool_call>\\"}"}', {"s": "</tool_call>"}),
        (
            "qwen3_5",
            "<tool_call><function=f><parameter=s>\n1\n</parameter><parameter=x>\n[1]\n</parameter></function>",
            {"s": "1", "x": [1]},
        ),
        (
            "lfm2",
            """<|tool_call_start|>[f(s="a)\\"", x={'y': [true, None, (1, -2)]})]""",
            {"s": 'a)"', "x": {"y": [True, None, [1, -2]]}},
        ),
        (
            "gemma4",
            '<|tool_call>call:f{s:<|"|>{a:"1",\n<<|"|>,x:[2,{y:true},<|"|><|"|>]}',
            {"s": '{a:"1",\n<', "x": [2, {"y": True}, ""]},
        ),
    ],
    ids=lambda value: value if value in list(FORMATS) else "",
)
def test_awkward_values_come_through(talker, monkeypatch, name, spelt, arguments):
    speak(monkeypatch, talker, name)
    script(monkeypatch, talker, spelt)
    function = {"name": "f", "parameters": {"properties": {"s": {"type": "string"}}}}
    assert reply(talker, [{"type": "function", "function": function}])[:2] == ("", [("f", arguments)])


@pytest.mark.parametrize(
    "text",
    [
        "a <tool_c",
        "<tool_call> is a tag",
        '<tool_call>{"name": "other", "arguments": {}}</tool_call>',
        '<tool_call>{"name": "clock", "arguments": [1]}</tool_call>',
        '<tool_call>{"name": "clock", "arguments": {"x": NaN}}</tool_call>',
    ],
)
def test_what_is_no_call_stays_text(talker, monkeypatch, text):
    script(monkeypatch, talker, text)
    assert reply(talker) == (text, [], "stop")


def test_the_choice_and_the_limits_decide_which_calls_count(talker, monkeypatch):
    script(monkeypatch, talker, SPELLINGS["hermes"])
    assert reply(talker, tool_choice="none") == (SPELLINGS["hermes"], [], "stop")
    assert reply(talker, parallel_tool_calls=False) == ("", CALLS[:1], "tool_calls")
    assert reply(talker, max_new_tokens=73) == ('<tool_call>\n{"na', CALLS[:1], "length")
    only_clock = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": TOOLS[1:]}}
    assert reply(talker, tool_choice=only_clock, parallel_tool_calls=False)[1] == CALLS[1:]


@pytest.mark.parametrize("name", ["hermes", "llama3", "mistral"])
def test_a_strict_tools_schema_holds_once_the_model_starts_a_call(talker, monkeypatch, name):
    speak(monkeypatch, talker, name)
    script(monkeypatch, talker, "So: " + FORMATS[name].spell([("weather", '{"city": "Rome", "days": 0}')]))
    assert not fits(reply(talker)[1][0])
    text, (call,), _ = reply(talker, [{"type": "function", "function": WEATHER | {"strict": True}}])
    assert (text, fits(call)) == ("So: ", True)


def test_a_schema_for_the_answer_leaves_room_for_calls(talker, monkeypatch):
    for said, wanted in [("17", ("17", [], "stop")), (SPELLINGS["hermes"], ("", CALLS, "tool_calls"))]:
        with monkeypatch.context() as patch:
            script(patch, talker, said)
            assert reply(talker, json_schema={"type": "integer"}) == wanted


HISTORY = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "weather", "arguments": ARGUMENTS}}]},
    {"role": "tool", "content": "rain"},
    {"role": "tool", "content": "noon"},
]


def rendered(decoder, tools):
    return b"".join(map(decoder._text.token_bytes, decoder._text.encode_chat(HISTORY, tools))).decode()


def test_a_template_gets_the_tools_and_the_calls_with_their_arguments_as_a_dict(talker):
    calls = f"<tool_call>{OBJECT}</tool_call>"
    assert rendered(talker, TOOLS) == f"T weather,clock\nu Hi</s>a {calls}</s>t rain</s>t noon</s>a "


def test_a_template_may_insist_on_tools_and_calls(talker, monkeypatch):
    monkeypatch.setattr(talker._text, "template", "{{ tools | length }} {{ messages[1].tool_calls[0].function.name }}")
    assert rendered(talker, TOOLS) == "2 weather"


def test_a_tool_needs_no_description(talker, monkeypatch):
    monkeypatch.setattr(
        talker._text, "template", '{% for tool in tools or [] %}{{ "// " + tool.function.description }}{% endfor %}'
    )
    assert rendered(talker, TOOLS) == "// // "


def test_a_template_that_knows_no_tools_gets_them_as_text(talker, monkeypatch):
    monkeypatch.setattr(talker._text, "template", "{% for m in messages %}{{ m.role }}: {{ m.content }}|{% endfor %}")
    asked, called, results, _ = rendered(talker, TOOLS[1:]).split("|")
    assert asked.startswith('user: You can call these functions:\n{"name": "clock"}\n')
    assert asked.endswith("</tool_call>\n\nHi")
    assert called == f"assistant: <tool_call>\n{OBJECT}\n</tool_call>"
    assert results == "user: <tool_response>\nrain\n</tool_response>\n<tool_response>\nnoon\n</tool_response>"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"tools": [WEATHER]}, "a tool must be"),
        ({"tools": TOOLS * 2}, "the same name"),
        ({"tools": [{"type": "function", "function": {"name": 'a"b'}}]}, "a tool's name"),
        ({"tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "array"}}}]}, "of an object"),
        ({"tools": TOOLS, "tool_choice": "any"}, "tool_choice must be"),
        ({"tools": TOOLS[:1], "tool_choice": TOOLS[1]}, "not among the tools"),
        ({"tool_choice": "required"}, "there are no tools"),
        ({"tools": TOOLS, "chat": False}, "for a chat"),
        ({"tools": TOOLS, "regex": "a"}, "no room for tool calls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_tools_are_refused(talker, options, cause):
    with pytest.raises(airc.UsageError, match=cause):
        talker.generate("Hi", **options)
