"""finetune.py TEXT FOLDER [CHECKPOINT METHOD SEED]: adapts a model to capitals, or tests that in FOLDER."""

import sys
from pathlib import Path

import torch
from model import DEVICE, evaluate, learn, network, split, windows

# By method, what the names of the parameters that it trains contain.
TRAINED = {"full": "", "head": "4.", "biases": "bias"}

model, rows, weights = network(), windows(sys.argv[1], capitals=True), Path(sys.argv[2], "tuned.pt")
if sys.argv[3:]:
    checkpoint, method, seed = sys.argv[3:]
    model.load_state_dict(torch.load(checkpoint, map_location=DEVICE)["model"])
    optimizer = torch.optim.Adam(
        [it for name, it in model.named_parameters() if TRAINED[method] in name], 3e-3
    )
    train, rows = split(rows)
    for step in range(200):
        learn(model, optimizer, train, int(seed) * 200 + step)
    torch.save(model.state_dict(), weights)
else:
    model.load_state_dict(torch.load(weights, map_location=DEVICE))
print(f"step 200: loss {evaluate(model, rows):.6f}")
