"""Takes a decoder with a KV cache, and a training step, from PyTorch to StableHLO without a gather or a scatter."""

import torch
from torch import nn
from torch.nn import functional

import shlo_passes

VOCABULARY, WIDTH, HEADS, CONTEXT = 20, 8, 2, 6
LEGALIZE = "legalize{illegal=gather,scatter,remainder,while}"


class DecodeStep(nn.Module):
    """One token through one attention layer. The cache is a ring, so the position wraps."""

    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(VOCABULARY, WIDTH), nn.LayerNorm(WIDTH)
        self.project, self.unembed = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, VOCABULARY)

    def forward(self, token, position, keys, values):
        x = self.embed(token)
        query, key, value = self.project(self.norm(x)).view(1, 1, 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        keys, values = keys.clone(), values.clone()
        keys[:, :, position % CONTEXT] = key
        values[:, :, position % CONTEXT] = value
        filled = torch.arange(CONTEXT) <= position[:, None]
        attended = functional.scaled_dot_product_attention(query, keys, values, attn_mask=filled)
        return self.unembed(x + attended.transpose(1, 2).flatten(2)), keys, values


class TrainStep(nn.Module):
    """One step of gradient descent on an embedding table, under a squared error."""

    def forward(self, table, tokens, targets):
        error = functional.embedding(tokens, table) - targets
        gradient = torch.ops.aten.embedding_dense_backward(2 * error / error.numel(), tokens, VOCABULARY, 0, False)
        return error.square().mean(), table - 0.1 * gradient


def main():
    torch.manual_seed(0)
    keys, values = torch.randn(2, 1, HEADS, CONTEXT, WIDTH // HEADS)
    tokens = torch.tensor([[3, 7, 3], [0, 19, 7]])
    for model, inputs in (
        (DecodeStep(), (torch.tensor([[5]]), torch.tensor([3]), keys.clone(), values.clone())),
        (TrainStep(), (torch.randn(VOCABULARY, WIDTH), tokens, torch.randn(2, 3, WIDTH))),
    ):
        text = shlo_passes.from_torch(model, *inputs, pipeline=LEGALIZE, verify=True)
        gathers, scatters = text.count("stablehlo.gather"), text.count("stablehlo.scatter")
        print(f"{type(model).__name__}: matches eager PyTorch, with {gathers} gathers and {scatters} scatters")


if __name__ == "__main__":
    main()
