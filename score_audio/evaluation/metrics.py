"""The metrics that need a large model. They read the winners' files after all are written."""

import gc
import io
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from ..audio.reading import read_audio
from ..errors import ScoreError
from ..runtime.devices import Runtime
from ..runtime.files import write_replacing
from ..runtime.keys import digest
from ..runtime.processes import Processes
from . import cnn14
from .distances import SPLITS, Rows, frechet_distance, inception_score
from .folder import RunFolder, winning_files

Measure = Callable[[Sequence[Path], str], Rows]  # a row per file, given their prompt


@dataclass
class Metrics:
    names: frozenset[str]
    run: RunFolder
    references: Sequence[Path]  # real recordings, for FD
    cnn14_file: Path | None
    aqa_model: str

    def prepare(self, runtime: Runtime) -> None:
        """Refuse or download now, not after days of generation."""
        if "fd" in self.names and min(len(self.references), self.run.prompts) < 2:
            raise ScoreError("FD needs at least 2 prompts, and real recordings from --audio.")
        if "is" in self.names and self.run.prompts < SPLITS:
            raise ScoreError(f"IS needs at least {SPLITS} prompts. Add some, or leave it out.")
        if self.names & {"fd", "is"}:
            cnn14.load_cnn14(cnn14.locate(self.cnn14_file, runtime))
        if "aqa" in self.names:
            from ..rewards import aqa

            aqa.locate(self.aqa_model, runtime)

    @cached_property
    def _folders(self) -> dict[str, str]:
        """Named after what made their contents, so that another model starts afresh."""
        network = _outline(self.cnn14_file) if self.cnn14_file else cnn14.FILE
        local_aqa = sorted(Path(self.aqa_model).glob("*.safetensors"))
        made_by = {
            "aqa": [*map(_outline, local_aqa)] or self.aqa_model,
            "cnn14": network,
            "reference": [network, *map(_outline, self.references)],
        }
        return {kind: f"metrics/{kind}-{digest(source)[:8]}" for kind, source in made_by.items()}

    def measure(self, processes: Processes, runtime: Runtime) -> None:
        """One model at a time, and only if this process has work for it."""

        def winners(index: int) -> tuple[list[Path], str]:
            record = self.run.record(index)
            return [self.run.root / name for name in winning_files(record)], record["prompt"]

        def reference(index: int) -> tuple[list[Path], str]:
            return [self.references[index]], ""

        for kind, wanted, count, files_of, load in [
            ("reference", {"fd"}, len(self.references), reference, self._load_cnn14),
            ("cnn14", {"fd", "is"}, self.run.prompts, winners, self._load_cnn14),
            ("aqa", {"aqa"}, self.run.prompts, winners, self._load_aqa),
        ]:
            if self.names & wanted:
                self._fill(kind, count, files_of, load, processes, runtime)

    def _fill(
        self,
        kind: str,
        count: int,
        files_of: Callable[[int], tuple[list[Path], str]],
        load: Callable[[Runtime], Measure],
        processes: Processes,
        runtime: Runtime,
    ) -> None:
        folder = self._folders[kind]
        paths = [self.run.path(folder, index, ".npy") for index in range(count)]
        mine = processes.share(lambda: [i for i, path in enumerate(paths) if not _is_whole(path)])
        if not mine:
            return
        gc.collect()  # so that the previous stage's models have left the device
        measure = load(runtime)
        for done, index in enumerate(mine, 1):
            buffer = io.BytesIO()
            np.save(buffer, measure(*files_of(index)))
            write_replacing(paths[index], buffer.getvalue())
            runtime.progress(f"Measuring: {kind}", done, len(mine))

    def _load_cnn14(self, runtime: Runtime) -> Measure:
        network = runtime.place(cnn14.load_cnn14(cnn14.locate(self.cnn14_file, runtime))).load()

        @torch.inference_mode()
        def measure(files: Sequence[Path], _: str) -> Rows:
            clips = (cnn14.prepare(read_audio(file)).to(runtime.device) for file in files)
            return np.array([network(audio[None])[0].cpu().numpy() for audio in clips])

        return measure

    def _load_aqa(self, runtime: Runtime) -> Measure:
        from ..rewards.aqa import Aqa

        judge = Aqa(self.aqa_model, runtime)

        def measure(files: Sequence[Path], prompt: str) -> Rows:
            scores = judge.score([read_audio(file) for file in files], [prompt] * len(files))
            return np.array([100 * score["aqa"] for score in scores])  # the table's is a percentage

        return measure

    def of_prompt(self, kind: str, index: int, files: list[str]) -> dict[str, Rows]:
        rows = np.load(self.run.path(self._folders[kind], index, ".npy"))
        return dict(zip(files, rows, strict=True))

    def of_set(self, outputs: Rows) -> dict[str, float]:
        """FD and IS, if named, from Cnn14's outputs for one row and seed."""
        found = {}
        if "fd" in self.names and len(outputs) >= 2:
            found["fd"] = frechet_distance(outputs[:, : cnn14.EMBEDDING], self._reference)
        if "is" in self.names and len(outputs) >= SPLITS:
            found["is"] = inception_score(outputs[:, cnn14.EMBEDDING :])
        return found

    @cached_property
    def _reference(self) -> Rows:
        folder = self._folders["reference"]
        paths = [self.run.path(folder, index, ".npy") for index in range(len(self.references))]
        return np.concatenate([np.load(path) for path in paths])[:, : cnn14.EMBEDDING]


def _outline(path: Path) -> list[object]:
    """Tells files apart without reading them whole, and survives their being moved."""
    size = path.stat().st_size
    with path.open("rb") as file:
        file.seek(size // 2)
        return [path.name, size, zlib.crc32(file.read(4096))]


def _is_whole(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
