"""A run as one ONNX file, from cubes to answers."""

import json
import logging
import warnings

import numpy as np
import torch

from vox2d.errors import Refused, Vox2dError, require
from vox2d.models.module import RunModule
from vox2d.models.run import open_run
from vox2d.runtime.work_folder import output_folder
from vox2d.storage import Location, exists, read, write
from vox2d.transforms import TransformLike

PRODUCER, OUTPUT = "vox2d", "answers"
TOLERANCE = 1e-3
MOST_BYTES = 2**31 - 2**26  # an ONNX file holds less than 2 GiB


def export_run(run: Location, out: Location, *, transform: TransformLike | None = None) -> str:
    """Write a run as an ONNX file that needs no vox2d, and return what its inputs and outputs are.

    The file's own description says the same. It is written only if onnxruntime gives the run's numbers.

    Args:
        run: A finished run or study.
        out: The file. Its name ends in .onnx.
        transform: Your own transform's object, if the run was trained on its images.

    Example:
        >>> description = export_run("runs/hilbert", "model.onnx")
    """
    for library in ("onnxscript", "onnxruntime"):
        require(library, "export", "Export")
    if not (url := output_folder(out).url).endswith(".onnx"):
        raise Refused(f"the file's name must end in .onnx, unlike {url}")
    if exists(url) and PRODUCER.encode() not in read(url, 0, 16):
        raise Refused(f"{url} exists and is no export of vox2d's, so it is left alone. Choose another name")
    module = (trained := open_run(run)).module(transform)
    if sum(values.nbytes for values in module.state_dict().values()) > MOST_BYTES:
        raise Refused("the run's models are too large for one ONNX file. Train fewer folds or seeds")
    inputs = (
        f"{name}, float32 (samples, {', '.join(map(str, shape))}): {module.described[name]}"
        for name, shape in module.shapes.items()
    )
    output = f"{OUTPUT}, float32 (samples, {len(module.outputs)}): {', '.join(module.outputs)}"
    description = "\n".join([trained.record.title, *(f"Input {text}" for text in inputs), f"Output {output}"])
    data = _onnx(module, description)
    _check(module, data)
    write(url, data)
    return description


def _onnx(module: RunModule, description: str) -> bytes:
    for talkative in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(talkative).setLevel(logging.ERROR)
    for layer in module.modules():
        # PyTorch would add a bias of a wrong shape.
        if isinstance(layer, torch.nn.Conv3d) and layer.bias is None:
            layer.bias = torch.nn.Parameter(torch.zeros(layer.out_channels))
    examples = _examples(module, 2)
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.onnx.export(
                module,
                tuple(examples.values()),
                input_names=list(examples),
                output_names=[OUTPUT],
                dynamic_shapes=(tuple({0: "samples"} for _ in examples),),
                optimize=False,  # it breaks where two networks clip one input; runtimes have their own
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = str(error.__cause__ or error).partition("\n")[0]
            raise Refused(f"PyTorch cannot export this model: {cause}") from None
    assert program is not None
    for node in program.model.graph.all_nodes():  # their stack traces name this machine's folders
        node.metadata_props.clear()
    program.model.metadata_props["outputs"] = json.dumps(module.outputs)
    program.model.producer_name, program.model.doc_string = PRODUCER, description
    return program.model_proto.SerializeToString()


def _check(module: RunModule, data: bytes) -> None:
    import onnxruntime

    examples = _examples(module, 3)
    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    [theirs] = session.run(None, {name: values.numpy() for name, values in examples.items()})
    with torch.no_grad():
        ours = module(**examples).numpy()
    if not np.allclose(theirs, ours, TOLERANCE, TOLERANCE):
        raise Vox2dError(
            f"onnxruntime's answers are off by {np.abs(theirs - ours).max():.3g}, so nothing was written"
        )


def _examples(module: RunModule, count: int) -> dict[str, torch.Tensor]:
    random = torch.Generator().manual_seed(count)
    return {name: 0.5 + torch.rand(count, *shape, generator=random) for name, shape in module.shapes.items()}
