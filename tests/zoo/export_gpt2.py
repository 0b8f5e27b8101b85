"""Exports DistilGPT2 with its KV cache to the path given. Needs torch and transformers."""

import sys

import torch
from transformers import GPT2LMHeadModel


class Step(torch.nn.Module):
    """One decoding step, with the cache as a flat list of tensors."""

    def __init__(self):
        super().__init__()
        self.model = GPT2LMHeadModel.from_pretrained(
            "distilbert/distilgpt2", attn_implementation="eager"
        )

    def forward(self, input_ids, attention_mask, position_ids, *past):
        result = self.model(
            input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=tuple(zip(past[::2], past[1::2], strict=True)),
        )
        return result.logits, *(tensor for layer in result.past_key_values for tensor in layer)


def export(path):
    step = Step().eval()
    config = step.model.config
    cache = [f"{layer}.{part}" for layer in range(config.n_layer) for part in ("key", "value")]
    inputs = {
        "input_ids": {0: "batch", 1: "new"},
        "attention_mask": {0: "batch", 1: "total"},
        "position_ids": {0: "batch", 1: "new"},
    } | {f"past.{name}": {0: "batch", 2: "past"} for name in cache}
    outputs = {"logits": {0: "batch", 1: "new"}}
    outputs |= {f"present.{name}": {0: "batch", 2: "total"} for name in cache}
    tokens = torch.ones(2, 3, dtype=torch.int64)
    past = [torch.zeros(2, config.n_head, 4, config.n_embd // config.n_head) for _ in cache]
    torch.onnx.export(
        step,
        (tokens, torch.ones(2, 7, dtype=torch.int64), tokens.clone(), *past),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes=inputs | outputs,
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    export(sys.argv[1])
