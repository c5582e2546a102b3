"""Takes the pretrained distilgpt2 from Hugging Face to StableHLO that LiteRT accepts, and checks it against PyTorch."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import shlo_passes

NAME = "distilbert/distilgpt2"


def main():
    model = AutoModelForCausalLM.from_pretrained(NAME).eval()
    tokens = AutoTokenizer.from_pretrained(NAME)("The capital of France is", return_tensors="pt").input_ids
    with torch.no_grad():
        text, weights = shlo_passes.from_torch(
            model,
            kwargs={"input_ids": tokens, "use_cache": False},
            pipeline="legalize{backend=litert}",
            weights="arguments",
            verify=True,
            timeout=300,
        )
    size = sum(array.nbytes for array in weights.values())
    print(f"{len(text) / 1e3:.0f} kB of StableHLO, beside {len(weights)} arrays of {size / 1e6:.0f} MB")
    print("the logits match eager PyTorch")


if __name__ == "__main__":
    main()
