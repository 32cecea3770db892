"""Writes chats about sums, with a tokenizer and an untrained model. It downloads nothing."""

import argparse
import json
import random
from pathlib import Path

import torch
from tokenizers import ByteLevelBPETokenizer
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

SHARDS = 4

# The generation block tells `apply_chat_template` which tokens are the assistant's.
TEMPLATE = (
    "{% for turn in messages %}<|{{ turn.role }}|>"
    "{% if turn.role == 'assistant' %}{% generation %}{{ turn.content }}<|end|>{% endgeneration %}"
    "{% else %}{{ turn.content }}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def make_chat(rng: random.Random) -> list[dict[str, str]]:
    turns = []
    for _ in range(rng.randint(1, 4)):
        terms = [rng.randrange(10) for _ in range(rng.randint(2, 5))]
        turns.append({"role": "user", "content": f"What is {' plus '.join(map(str, terms))}?"})
        turns.append({"role": "assistant", "content": f"The sum is {sum(terms)}."})
    return turns


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args(argv).folder

    rng = random.Random(0)
    chats = [make_chat(rng) for _ in range(2000)]
    (folder / "chats").mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        lines = (json.dumps({"messages": chat}) + "\n" for chat in chats[shard::SHARDS])
        (folder / "chats" / f"{shard}.jsonl").write_text("".join(lines))

    words = ByteLevelBPETokenizer()
    texts = (turn["content"] for chat in chats for turn in chat)
    marks = ["<|end|>", "<|user|>", "<|assistant|>"]
    words.train_from_iterator(texts, 320, special_tokens=marks, show_progress=False)
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words._tokenizer, chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder / "model")

    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    config = LlamaConfig(vocab_size=len(tokenizer), num_attention_heads=4, **sizes)
    LlamaForCausalLM(config).save_pretrained(folder / "model")
    print(f"Wrote {len(chats):,} chats and a model to {folder}")


if __name__ == "__main__":
    main()
