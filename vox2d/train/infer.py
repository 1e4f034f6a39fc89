"""Class probabilities of images. Scoring a run and predicting new scans both come through here."""

import torch
from torch import Tensor

from vox2d.errors import Refused
from vox2d.settings import TrainSettings
from vox2d.train.network import Network
from vox2d.train.symmetry import Symmetries
from vox2d.transforms import LAYOUTS
from vox2d.volume import Array


def default_device(gpu: bool | None = None) -> torch.device:
    if gpu and not torch.cuda.is_available():
        raise Refused("a GPU was asked for, but PyTorch finds none on this machine")
    if gpu is False or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def symmetries_of(settings: TrainSettings, level: int, device: torch.device) -> Symmetries | None:
    layout = LAYOUTS.get(settings.transform or "")
    return layout and Symmetries(layout(level), device)


@torch.no_grad()
def probabilities(network: Network, images: Tensor, mirrors: Symmetries | None) -> Array:
    """In float32, so that a prediction depends little on the machine or on the rest of its batch."""
    network.eval()
    views = (mirrors.apply(images, move[None]) for move in mirrors.mirrorings()) if mirrors else [images]
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return (
            torch.stack([network(view).double().softmax(dim=1) for view in views]).mean(dim=0).cpu().numpy()
        )
