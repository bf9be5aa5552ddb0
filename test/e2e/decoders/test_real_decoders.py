"""Real checkpoints against transformers."""

import pytest

from benchmark import models
from driver import json_of

pytestmark = pytest.mark.full

PROMPT = "The old lady pulled her spectacles down and looked over them about the room; then she"
NEW_TOKENS = 64


def greedy_tokens(checkpoint, prompt):
    import torch
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).eval()
    model.generation_config.eos_token_id = None
    made = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=NEW_TOKENS)
    return made[0, len(prompt) :].tolist()


@pytest.mark.parametrize("name", ["gpt2", models.SMOLLM2])
def test_greedy_tokens_in_float32_are_those_of_transformers(name):
    from transformers import AutoTokenizer

    checkpoint = models.fetch(name)
    prompt = AutoTokenizer.from_pretrained(checkpoint).encode(PROMPT)
    options = ["--tokens", ",".join(map(str, prompt)), "--max-new-tokens", NEW_TOKENS, "--ignore-eos", "--json"]
    report = json_of("generate", checkpoint, "--weights", "f32", *options)
    assert report["tokens"] == [greedy_tokens(checkpoint, prompt)]
