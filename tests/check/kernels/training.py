"""Two training steps of a small model. Prints what came of them, and the next random number."""

import sys

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix, self.activation, self.norm = nn.Linear(6, 36), nn.GELU(), nn.LayerNorm(12)

    def forward(self, x):
        first, second, third = self.activation(self.mix(x)).chunk(3, -1)
        return self.norm(first * second + third * third)


torch.manual_seed(0)
device = sys.argv[1] if sys.argv[1:] else "cpu"
layers = nn.Embedding(9, 6), nn.BatchNorm1d(5), Block(), nn.Dropout(0.1), nn.Linear(12, 4)
model = nn.Sequential(*layers).to(device)
if device != "cpu":
    with torch.no_grad():
        sys.exit(print(model[2](torch.randn(3, 5, 6).to(device)).cpu().sum()))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
for _ in range(2):
    words, labels = torch.randint(9, (3, 5)), torch.randint(4, (3, 5))
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(words).transpose(1, 2), labels).backward()
    optimizer.step()
print([each.sum().item() for each in model.state_dict().values()], torch.rand(1).item())
