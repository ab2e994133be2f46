"""Message passing over one whole graph, with a loss on the nodes that have labels."""

import torch
from torch import nn

NODES, EDGES, WIDTH = 5000, 40_000, 128
layers = nn.ModuleList(nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.SiLU()) for _ in range(3))
features, (sources, targets) = torch.randn(NODES, WIDTH), torch.randint(NODES, (2, EDGES))
labels, labelled = torch.randint(WIDTH, (NODES,)), torch.arange(NODES) % 3 == 0
optimizer = torch.optim.Adam(layers.parameters())
for _ in range(5):
    optimizer.zero_grad()
    state = features
    for layer in layers:
        messages = layer(torch.cat([state[sources], state[targets]], -1))
        state = state.index_add(0, targets, messages)
    nn.functional.cross_entropy(state[labelled], labels[labelled]).backward()
    optimizer.step()
