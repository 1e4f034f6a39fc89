"""Learning curves for TensorBoard. The file is written whole, so it works in any store and after a resume."""

import io
from collections.abc import Mapping, Sequence

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from vox2d.storage import Folder


def write_curves(folder: Folder, number: int, history: Sequence[Mapping[str, float]]) -> None:
    records = RecordWriter(buffer := io.BytesIO())
    for epoch, values in enumerate(history, 1):
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()])
        records.write(Event(step=epoch, summary=summary).SerializeToString())
    folder.write(f"tensorboard/model-{number}/events.out.tfevents.vox2d", buffer.getvalue())
