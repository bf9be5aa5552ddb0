"""Text becomes the same tokens as under transformers' AutoTokenizer."""

import pickle

import pytest

import airc
from airc._text import Text
from benchmark import models as real
from tokenizer_files import save, save_random, tiny_tokenizer

ROLES_TEMPLATE = "{{ bos_token }}{{ image_token }}{{ messages[0].content }}{{ eos_token }}"
NEW = tiny_tokenizer().get_vocab_size()
MESSAGES = [{"role": "user", "content": "a"}]


def files(model_type="llama", special_tokens_map=None, added_tokens=None, **config):
    older = {"special_tokens_map": special_tokens_map, "added_tokens": added_tokens}
    return {
        "config": {"model_type": model_type},
        "tokenizer_config": {"chat_template": ROLES_TEMPLATE} | config,
        **{stem: content for stem, content in older.items() if content},
    }


# The files, a text or a chat, and transformers' tokens, which a test below confirms.
CASES = {
    "only in added_tokens_decoder": (
        files(added_tokens_decoder={NEW: {"content": "<a>", "special": True}}),
        "<a>",
        [1, 72],
    ),
    "options in added_tokens_decoder": (
        files(added_tokens_decoder={2: {"content": "</s>", "lstrip": True, "normalized": False}}),
        "a </s>",
        [1, 3, 12, 2],
    ),
    "a gap in the numbers": (
        files(added_tokens_decoder={NEW + 5: {"content": "<a>", "special": True}}),
        "<a>",
        [1, 72],
    ),
    "added_tokens.json": (files(added_tokens={"<b>": NEW + 1, "<a>": NEW}), "<a> <b>", [1, 72, 73]),
    "the map wins in an old checkpoint": (
        files(eos_token="<s>", special_tokens_map={"eos_token": "</s>"}),
        MESSAGES,
        [3, 12, 2],
    ),
    "the map is not read in a new one": (
        files(added_tokens_decoder={}, special_tokens_map={"eos_token": "</s>"}),
        MESSAGES,
        [3, 12],
    ),
    "a role that is not in the vocabulary": (files(pad_token="<a>", eos_token="<b>"), "<a><b>", [1, 73, 72]),
    "extra tokens in a list": (files(extra_special_tokens=["<a>", "<b>"]), "<b>", [1, 73]),
    "extra tokens by role": (files(extra_special_tokens={"image_token": "<a>"}), MESSAGES, [72, 3, 12]),
    "additional tokens in the map": (files(special_tokens_map={"additional_special_tokens": ["<a>"]}), "<a>", [1, 72]),
    "split_special_tokens": (files(split_special_tokens=True), "</s>", [1, 3, 4, 7, 30, 5]),
    "Llama's defaults": (files(tokenizer_class="LlamaTokenizerFast"), MESSAGES, [1, 12, 2]),
    "null cancels a default": (files(tokenizer_class="LlamaTokenizer", bos_token=None), MESSAGES, [3, 12, 2]),
    "Llama's blank": (files(tokenizer_class="LlamaTokenizer"), "hello</s>hello\n", [1, 70, 2, 67, 71]),
    "Llama without a blank": (files(tokenizer_class="LlamaTokenizer", add_prefix_space=False), "hello", [1, 67]),
    "Gemma's defaults": (files("gemma3_text"), MESSAGES, [72, 12, 73]),
    "GPT-2's defaults": (files("gpt2"), MESSAGES, [72, 12, 72]),
    "qwen2 overrides the class": (files("qwen2", tokenizer_class="LlamaTokenizer"), MESSAGES, [12, 72]),
    "None in a message": (files(chat_template="{{ messages[0].name }}a"), [{"role": "user", "name": None}], [3, 12]),
}


def encode(text, prompt):
    return text.encode(prompt) if isinstance(prompt, str) else text.encode_chat(prompt)


def encode_with_transformers(tokenizer, prompt):
    if isinstance(prompt, str):
        return tokenizer(prompt)["input_ids"]
    return tokenizer.apply_chat_template(prompt, add_generation_prompt=True)["input_ids"]


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def assert_same_tokens(folder, samples):
    text, tokenizer = Text(folder), auto_tokenizer(folder)
    assert text.end_token == tokenizer.eos_token_id
    for sample in samples:
        chats = [[{"role": "user", "content": sample}]] if text.template else []
        for prompt in [sample, *chats]:
            tokens = encode(text, prompt)
            assert tokens == encode_with_transformers(tokenizer, prompt)
            assert "".join(map(text.decoding([]), tokens)) == tokenizer.decode(tokens, skip_special_tokens=True)


@pytest.mark.parametrize("name", CASES)
def test_every_file_and_class_of_a_tokenizer_counts(tmp_path, name):
    content, prompt, wanted = CASES[name]
    text = Text(save(tmp_path, **content))
    assert encode(text, prompt) == wanted
    assert encode(pickle.loads(pickle.dumps(text)), prompt) == wanted


def test_a_class_gives_the_end_token_and_special_tokens_stay_out_of_the_reply(tmp_path):
    text = Text(save(tmp_path, **files(tokenizer_class="LlamaTokenizer", extra_special_tokens=["<a>"])))
    assert text.end_token == 2
    assert "".join(map(text.decoding([]), text.encode("hello<a> in"))) == "hello in"


@pytest.mark.parametrize(
    "config",
    [{"tokenizer_class": "BertTokenizer"}, {"sanitize_control_tokens": True}, {"fix_mistral_regex": True}],
    ids=str,
)
def test_a_setting_that_is_not_followed_is_a_warning(tmp_path, config):
    with pytest.warns(UserWarning, match=f"ignores .*{next(iter(config))}"):
        Text(save(tmp_path, tokenizer_config=config))


def test_code_llamas_infilling_is_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="infilling"):
        Text(save(tmp_path, **files(tokenizer_class="CodeLlamaTokenizer"))).encode("a<FILL_ME>b")


@pytest.mark.parametrize(
    "content",
    [
        files(added_tokens_decoder={"x": {"content": "<a>"}}),
        files(added_tokens_decoder=[]),
        files(added_tokens_decoder={NEW: {"content": "<a>", "lstrip": "no"}}),
        files(eos_token=2),
        files(extra_special_tokens="<a>"),
        files(special_tokens_map={"eos_token": {"text": "</s>"}}),
        files(added_tokens={"<a>": None}),
    ],
)
def test_malformed_tokens_are_an_error(tmp_path, content):
    with pytest.raises(airc.Error, match=r"tokens .* are malformed"):
        Text(save(tmp_path, **content))


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_the_stored_tokens_are_those_of_transformers(tmp_path, name):
    content, prompt, wanted = CASES[name]
    assert encode_with_transformers(auto_tokenizer(save(tmp_path, **content)), prompt) == wanted


@pytest.mark.full
@pytest.mark.parametrize("seed", range(500))
def test_a_random_tokenizer_agrees_with_transformers(tmp_path, seed):
    assert_same_tokens(tmp_path, save_random(tmp_path, seed))


@pytest.mark.full
def test_a_real_tokenizer_agrees_with_transformers():
    samples = ["Hello, it's  2024!\n\n\t12345 e\u0301 日本語 🙂 ", "<|im_start|>a <|endoftext|> b", "x =   10"]
    assert_same_tokens(real.fetch(real.SMOLLM2), samples)
