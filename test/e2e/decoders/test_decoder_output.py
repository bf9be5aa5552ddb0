"""The output folder of a decoder: its interface, its program, and that it builds cleanly."""

import json
import platform
import re
from pathlib import Path

import pytest

from checkpoints import DECODERS, QUICK, copy, expected, generate, listed, with_tokenizer
from driver import AIRC, ROOT, compile_model, error_of, execute, has_feature, make, require

WARNINGS = "-Wall -Wextra -Werror"
SANITIZE = ["-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
PROMPT = expected("llama_tied")["prompt"]
GREEDY = expected("llama_tied")["tokens"].tolist()
END = GREEDY[5]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    parent = tmp_path_factory.mktemp("decoder")
    folder = compile_model(copy("llama_tied", parent, eos_token_id=END), parent / "out", "--max-context", 32)
    return make(folder, f"CFLAGS=-O2 {WARNINGS}")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        pytest.param("qwen3_moe_fused_dense_odd", [], id="experts", marks=pytest.mark.full),
        pytest.param("qwen2_layer_types_odd", ["--checked"], id="checked"),
        pytest.param("qwen3_5_grouped_odd", ["--checked"], id="gated delta", marks=pytest.mark.full),
        pytest.param("lfm2_biases_odd", ["--checked"], id="convolution", marks=pytest.mark.full),
        pytest.param("gpt_oss_clamped_odd", [], id="sinks", marks=pytest.mark.full),
        pytest.param("deepseek_v3_groups_yarn", [], id="latent cache", marks=pytest.mark.full),
        pytest.param("gemma4_shared_caches", [], id="shared caches", marks=pytest.mark.full),
    ],
)
def test_a_program_drives_the_interface_within_exact_buffers(tmp_path, name, options):
    folder = compile_model(DECODERS / name, tmp_path, "--max-context", 270, "--max-batch", 3, *options)
    make(folder, "net.o", "CFLAGS=" + " ".join(["-Og", *SANITIZE]))
    source = Path(__file__).with_name("decoder_user.cpp")
    user = folder / "user"
    execute("c++", *SANITIZE, *WARNINGS.split(), "-fopenmp", "-I", folder, source, folder / "net.o", "-o", user)
    execute(user, folder / "net.weights")


@pytest.mark.full
def test_blocks_and_a_half_cache_stay_within_their_buffers(tmp_path):
    options = ["--weights", "q4", "--kv", "f16", "--max-context", 270]
    folder = compile_model(DECODERS / "qwen3_moe_fused_dense_odd", tmp_path, *options)
    make(folder, "net", "CFLAGS=" + " ".join(["-O0", *SANITIZE]))
    execute(folder / "net", "--prompt", 260, "--max-new-tokens", 11, "--ignore-eos", "--threads", 3)


def test_the_program_generates_and_stops_at_an_end_token(built):
    words = [built / "net", "--tokens", listed(PROMPT), "--max-new-tokens", 17]
    assert execute(*words).stdout == listed(GREEDY[: GREEDY.index(END) + 1]) + "\n"
    report = json.loads(execute(*words, "--ignore-eos", "--json", "--verify", "--threads", 2).stdout)
    assert (report["format"], report["version"]) == ("airc-generate", 1)
    assert report["tokens"] == [GREEDY]
    assert report["decode_tokens_per_s"] > 0


@pytest.mark.parametrize(
    "options", ["--temperature 1.5 --seed 3", "--top-k 9", "--top-p 0.8", "--temperature 0 --top-k 9"]
)
def test_the_program_samples_as_airc_generate_does(built, options):
    words = ["--ignore-eos", *options.split()]
    own = execute(built / "net", "--tokens", listed(PROMPT), "--max-new-tokens", 17, "--json", *words)
    assert json.loads(own.stdout)["tokens"] == generate(DECODERS / "llama_tied", [PROMPT], *words)[0]


def test_by_default_the_program_stops_where_the_context_ends(built):
    tokens = execute(built / "net", "--tokens", listed(PROMPT), "--ignore-eos").stdout.split(",")
    assert len(tokens) == 32 - len(PROMPT) + 1


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ("", 2, "--tokens"),
        ("--tokens 1,x", 2, "--tokens takes numbers"),
        ("--tokens 1 --top-p 2", 2, "--top-p"),
        ("--tokens 1,67", 1, "token 67 is outside the vocabulary"),
        ("--tokens 1,2 --max-new-tokens 32", 1, "context"),
        ("--tokens " + listed([1] * 33), 1, "context"),
    ],
)
def test_the_program_refuses_bad_arguments(built, options, status, cause):
    result = execute(built / "net", *options.split(), status=status)
    assert cause in result.stderr
    assert result.stdout == ""


def test_the_example_in_the_manual_runs(built, tmp_path):
    (example,) = re.findall(r"```c\n(.*?)```", (ROOT / "doc/decoders.md").read_text(), re.DOTALL)
    (tmp_path / "example.c").write_text(example)
    files = [tmp_path / "example.c", built / "libnet.a"]
    execute("cc", *WARNINGS.split(), "-I", built, *files, "-fopenmp", "-lm", "-o", tmp_path / "example")
    assert re.fullmatch(r"(\d+\n)+", execute(tmp_path / "example", cwd=built).stdout)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("qwen3_moe_fused_dense_odd", "--weights q4 --kv f16 --max-batch 4 --checked --profile"),
        ("gpt2_options_odd", "--weights q8 --cpu generic --max-context 1"),
        ("gemma3_pattern_old_odd", "--weights bf16 --kv f16 --cpu avx512"),
    ],
    ids=["checked", "generic", "avx512"],
)
def test_the_output_builds_without_warnings(tmp_path, compiler, name, options):
    require(compiler)
    if "avx512" in options and platform.machine() != "x86_64":
        pytest.skip("needs a compiler for x86")
    folder = compile_model(DECODERS / name, tmp_path, *options.split())
    # Only gcc finds more when it optimises. clang may lack OpenMP's headers.
    flags = [f"CFLAGS=-O1 {WARNINGS}"] if compiler == "gcc" else [f"CFLAGS=-O0 {WARNINGS}", "OPENMP="]
    make(folder, "net", f"CC={compiler}", *flags)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize(
    ("feature", "lanes", "flags"),
    [
        ("sse2", 4, []),
        ("avx2", 8, ["-mavx2"]),
        ("avx_vnni", 8, ["-mavx2", "-mavxvnni"]),
        ("avx512bw", 16, ["-mavx512bw", "-mavx512vl"]),
        ("avx512_vnni", 16, ["-mavx512bw", "-mavx512vl", "-mavx512vnni"]),
        ("avx512_bf16", 16, ["-mavx512bw", "-mavx512vl", "-mavx512dq", "-mavx512bf16"]),
    ],
    ids=["sse2", "avx2", "avxvnni", "avx512bw", "avx512", "avx512bf16"],
)
def test_the_x86_forms_of_the_prelude_equal_the_plain_ones(tmp_path, compiler, feature, lanes, flags):
    require(compiler)
    if not has_feature(feature):
        pytest.skip(f"needs {feature}")

    def printed(*flags):
        files = ["-I", ROOT / "codegen/prelude/isa", ROOT / "test/e2e/support/prelude_forms.c"]
        execute(compiler, "-O1", f"-DAIRC_LANES={lanes}", *flags, *files, "-lm", "-o", tmp_path / "forms")
        return execute(tmp_path / "forms").stdout.split()

    with_avx = ["-mfma", "-mf16c"] if flags else []
    assert printed(*flags, *with_avx, *WARNINGS.split()) == printed("-DAIRC_PLAIN_BLOCKS")


def test_the_command_and_the_program_continue_text_alike(tmp_path):
    from tokenizers import Tokenizer

    model = with_tokenizer(tmp_path)
    tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
    folder = make(compile_model(model, tmp_path / "out", "--max-batch", 2), "net", f"CFLAGS=-O0 {WARNINGS}")
    prompts = ["Süß 日 </s>.", "ab"]
    encoded = [tokenizer.encode(prompt).ids for prompt in prompts]
    made = generate(model, encoded, "--ignore-eos", "--max-batch", 2, count=24)[0]
    wanted = [tokenizer.decode([5, *own])[1:] for own in made]
    for command in ([folder / "net"], [AIRC, "generate", model, "--max-batch", 2]):
        words = [*command, "--ignore-eos", "--max-new-tokens", 24, "--text", prompts[0]]
        assert execute(*words, env=QUICK).stdout == wanted[0] + "\n"
        report = json.loads(execute(*words, "--text", prompts[1], "--json", env=QUICK).stdout)
        assert (report["tokens"], report["texts"]) == (made, wanted)


def test_text_needs_a_tokenizer(built):
    assert "it has no tokenizer" in error_of("generate", DECODERS / "llama_tied", "--text", "a")
    assert "compiled without one" in execute(built / "net", "--text", "a", status=2).stderr
