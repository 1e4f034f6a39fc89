"""python -m benchmarks.peers.training DATASET MODEL TRANSFORM ROUNDS EPOCHS BATCH_SIZE...

Cross-validation as a stock float32 loop on WebDataset, once for each batch size.
"""

import sys
from itertools import product
from pathlib import Path

import timm
import torch
import webdataset

WORKERS = {
    "num_workers": 4,
    "persistent_workers": True,
    "pin_memory": True,
    "multiprocessing_context": "fork",
}

dataset, model, transform = sys.argv[1:4]
rounds, epochs, *batch_sizes = map(int, sys.argv[4:])
device = "cuda" if torch.cuda.is_available() else "cpu"
folds = {str(shard): int(shard.name.split("-")[1]) for shard in sorted(Path(dataset).glob("shards/*.tar"))}


def loader(shards: list[str], batch_size: int) -> torch.utils.data.DataLoader:
    samples = (
        webdataset.WebDataset(shards, shardshuffle=len(shards), empty_check=False).shuffle(1000).decode()
    )
    workers = WORKERS if device == "cuda" else {}
    return torch.utils.data.DataLoader(samples.to_tuple(f"{transform}.npy.gz", "cls"), batch_size, **workers)


for batch_size, number in product(batch_sizes, range(rounds)):
    training = loader([shard for shard, fold in folds.items() if fold % rounds != number], batch_size)
    network = timm.create_model(model, in_chans=1, num_classes=2).to(device)
    optimizer = torch.optim.AdamW(network.parameters())
    for _ in range(epochs):
        for images, labels in training:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(
                network(images.to(device).float()), labels.to(device)
            ).backward()
            optimizer.step()
    with torch.no_grad():
        for images, _ in loader(
            [shard for shard, fold in folds.items() if fold % rounds == number], batch_size
        ):
            network.eval()(images.to(device).float()).cpu()
