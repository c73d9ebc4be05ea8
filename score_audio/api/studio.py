"""Assemble models, rewards and a search. Models stay loaded until others are asked for."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from ..audio.clip import Clip
from ..audio.guide import Guide, read_guide
from ..audio.reading import read_origin
from ..diffusion.recipe import SourceName
from ..directions import AVOID, LIKE, TIMING
from ..editing import check_edit, edited, shaped
from ..editing.steering import check_fit, fitting_seconds, steered
from ..errors import ScoreError
from ..export.replay import Recorded
from ..rewards.calibration import Calibration, read_calibration
from ..rewards.composite import Reward, blend, composite, single, standardize
from ..rewards.judge import Judge
from ..rewards.likeness import Likeness, Reference, check_count
from ..rewards.timing import Following
from ..runtime.devices import Runtime
from ..runtime.keys import dated, stamp
from ..search.driver import Listener, More, search
from ..search.rendering import Renderer
from ..settings import Edit
from ..takes.imported import Skip, find_files, rank_files
from ..takes.ranking import Ranking
from .places import user_store
from .request import RankRequest, SearchRequest

if TYPE_CHECKING:
    from ..ezaudio.model import EzAudio
    from ..rewards.clap import Clap

Loaded = TypeVar("Loaded")


class Editing(NamedTuple):
    recording: Clip
    edit: Edit
    name: SourceName | None = None


class Studio:
    """transformers is imported only once a model is needed, so that refusals are quick."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._loaded: dict[str, tuple[object, Any]] = {}

    def _kept(self, role: str, identity: object, load: Callable[[], Loaded]) -> Loaded:
        if role not in self._loaded or self._loaded[role][0] != identity:
            self._loaded.pop(role, None)  # first, so that the two need not fit together
            self._loaded[role] = identity, load()
        return self._loaded[role][1]

    def model(self, name: str, precision: str = "auto", compiled: bool = False) -> "EzAudio":
        from ..ezaudio.model import load_ezaudio, resolve_precision

        precision = resolve_precision(precision, self.runtime)
        identity = self._version("ezaudio", name), precision, compiled
        return self._kept(
            "model", identity, lambda: load_ezaudio(name, self.runtime, precision, compiled)
        )

    def judges(self, clap: str) -> tuple[Judge, Judge]:
        return self._clap(clap), self._aesthetics()

    def _aesthetics(self) -> Judge:
        from ..rewards.aesthetics import Aesthetics

        return self._kept("quality", Aesthetics, lambda: Aesthetics(self.runtime))

    def _clap(self, name: str) -> "Clap":
        from ..rewards.clap import Clap

        return self._kept("clap", self._version("clap", name), lambda: Clap(name, self.runtime))

    def _version(self, kind: str, name: str) -> object:
        """A model's name, and if that is a path the state of its files, which may be rewritten."""
        return name, list(map(stamp, self._files(kind, name)))

    def _files(self, kind: str, name: str) -> list[Path]:
        folders = [Path(), *self.runtime.model_folders(kind)]
        paths = [folder / Path(name).expanduser() for folder in folders]
        return sorted(f for path in paths for f in [path, *path.glob("*")] if f.is_file())

    def _guide(self, request: RankRequest) -> Guide | None:
        identity = request.hits, request.guide and stamp(request.guide)
        return self._kept("guide", identity, lambda: read_guide(request.hits, request.guide))

    def _directions(self, request: RankRequest) -> dict[str, Judge]:
        """The files are checked before CLAP is loaded, and that before any other model."""
        judges: dict[str, Judge] = {}
        if guide := self._guide(request):
            judges[TIMING] = Following(guide, self.runtime)
        if request.like:
            paths = [each for each in request.like if isinstance(each, Path)]
            files = find_files(paths, lambda _: None) if paths else []
            references: list[Reference] = [c for c in request.like if isinstance(c, Clip)]
            references += files
            check_count(references)
            for file in files:
                read_origin(file)
            judges[LIKE] = Likeness(self._clap(request.clap), references, user_store())
        if request.avoid:
            from ..rewards.intrusion import Intrusion

            judges[AVOID] = Intrusion(self._clap(request.clap), request.avoid)
        return judges

    def reward(
        self,
        request: RankRequest,
        calibration: Calibration | None,
        directions: Mapping[str, Judge],
    ) -> Reward:
        """Prompt match against quality, as in the paper. Directions share the prompt's side."""
        scale, quality = calibration.apply if calibration else standardize, request.quality
        asked = {name: standardize(single(judge)) for name, judge in directions.items()}
        if "clap" in request.weights:
            asked["clap"] = scale(single(self._clap(request.clap)))
        if isinstance(quality, str):
            other = single(self._aesthetics(), quality.lower())
        else:
            other = single(self._kept("quality", quality, lambda: quality(self.runtime)))
        match = blend([(asked[name], weight) for name, weight in request.weights.items()])
        return composite(match, scale(other), request.alpha)

    def models_of(self, request: SearchRequest) -> object:
        """Their names, and for those that are paths their files' dates. Nothing is loaded."""
        named = {"ezaudio": request.model, "clap": request.judging.clap}
        return [list(map(dated, self._files(*each))) or each[1] for each in named.items()]

    def prepare(self, requests: Sequence[SearchRequest]) -> dict[int, str]:
        from .sounds import read_prompts

        first, stats = requests[0], requests[0].judging.stats
        directions, problems = self._directions(first.judging), {}
        for index, request in enumerate(requests):
            try:
                self._fitted_guide(request)
            except ScoreError as error:
                problems[index] = f"seconds: {error}"
        if problems:
            return problems
        model = self.model(first.model, first.precision, first.compile)
        reward = self.reward(first.judging, read_calibration(stats) if stats else None, directions)
        return read_prompts(requests, model, reward, user_store())

    def _fitted_guide(self, request: SearchRequest) -> Guide | None:
        if guide := self._guide(request.judging):
            check_fit(guide, request.sampling.get("seconds") or fitting_seconds(guide))
        return guide

    def search(
        self,
        request: SearchRequest,
        editing: Editing | None = None,
        on_takes: Listener | None = None,
    ) -> Ranking:
        judging, store = request.judging, user_store()
        calibration = read_calibration(judging.stats) if judging.stats else None
        if editing and request.form:
            raise ScoreError(f"An edit cannot be a {request.form.kind} too. Leave that option out.")
        if editing:
            check_edit(editing.recording, editing.edit, request.window_seconds)
        if editing and judging.is_timed:
            raise ScoreError("An edit cannot follow hits or a guide. Leave that option out.")
        guide, directions = self._fitted_guide(request), self._directions(judging)

        from .sounds import sound_of

        model = self.model(request.model, request.precision, request.compile)
        sound = sound_of(request, model, store)
        sound = edited(sound, *editing) if editing else sound
        sound = steered(sound, guide, request.steer) if guide else sound
        reward = self.reward(judging, calibration, directions)
        renderer = Renderer(sound, self.runtime, store)
        found = search(renderer, reward, request.plan, (), on_takes, More(request.more_like))
        if missing := [name for name in request.more_like if not found.called(name)]:
            raise found.no_such(missing[0])
        return found

    def rank(self, paths: Sequence[Path], request: RankRequest, skip: Skip) -> Ranking:
        calibration = read_calibration(request.stats) if request.stats else None
        files, store = find_files(paths, skip), user_store()
        reward = self.reward(request, calibration, self._directions(request))
        return rank_files(files, request.prompt, reward, request.matched, store, skip)

    def replay(
        self,
        recorded: Recorded,
        folder: Path | None,
        model_path: str | None,
        source: Path | None,
        guide_path: Path | None,
    ) -> Path:
        """Nothing is searched or scored. If the store has the take, nothing is rendered either."""
        recipe = recorded.recipe
        editing, guide = None, recorded.guide(guide_path)
        if recipe.edit:
            recording, name = recorded.source(source)
            editing = Editing(recording, recipe.edit, name)

        from ..ezaudio.source import describe

        # Half precision is slow on a CPU, and fp32 differs from it only by rounding.
        precision = recipe.precision if self.runtime.prefers_fp16() else "fp32"
        try:
            model = self.model(model_path or Path(recipe.model).name, precision)
        except ScoreError as error:
            raise ScoreError(
                f"{recorded.path} needs the model {recipe.model}; give it with --model. {error}"
            ) from None
        recorded.check_weights(model.name, model.fingerprint)
        store = user_store()
        sound = describe(model, recipe.prompt, vars(recipe.sampling), recipe.avoid, store)
        sound = edited(sound, *editing) if editing else shaped(sound, recipe.form)
        if guide and recipe.timing:
            sound = steered(sound, guide, recipe.timing.steer, recipe.timing.cropped)
            recorded.check_controlnet(sound.recipe)
        take = Renderer(sound, self.runtime, store).clip(recorded.take)
        return recorded.write(take, sound.finish, folder or recorded.path.parent)
