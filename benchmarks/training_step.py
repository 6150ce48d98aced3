"""One training step of ResNet-18 or DistilBERT, with random weights. Needs `transformers`."""

import sys

import torch
import transformers

MODELS = "resnet18", "distilbert"


def make_step(name: str, batch: int):
    torch.manual_seed(0)
    labels = torch.randint(2, (batch,))
    if name == "resnet18":
        sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "layer_type": "basic"}
        model = transformers.ResNetForImageClassification(transformers.ResNetConfig(**sizes))
        inputs = {"pixel_values": torch.randn(batch, 3, 224, 224)}
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    else:
        model = transformers.DistilBertForSequenceClassification(transformers.DistilBertConfig())
        mask = torch.arange(64) < torch.randint(20, 65, (batch, 1))
        inputs = {"input_ids": torch.randint(30_000, (batch, 64)), "attention_mask": mask.long()}
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    model.train()

    def step() -> float:
        optimizer.zero_grad()
        loss = model(**inputs, labels=labels).loss
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


if __name__ == "__main__":
    step = make_step(sys.argv[1], batch=2)
    print([step() for _ in range(2)], torch.rand(1).item())
