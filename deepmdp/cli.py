"""The table of commands. Each imports what it needs when it runs, so that --help and reports start without torch."""

import io
import os
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from deepmdp import text
from deepmdp.errors import DeepMDPError, Interrupted, UsageError, unknown
from deepmdp.flags import Parser
from deepmdp.reports.config import ReportOptions
from deepmdp.runs.config import EvaluationConfig, RunConfig
from deepmdp.sweeps.config import SweepOptions


class Suite(NamedTuple):
    package: str  # It has `train`, `resume` and `evaluate`.
    config_class: str

    @property
    def config(self) -> type[RunConfig]:
        return resolve_name(f"{self.package}.config:{self.config_class}")

    def call(self, function: str, config: RunConfig, **arguments: Any) -> Any:
        config.without_custom_loss().check_installed()  # Before the suite's own imports fail less helpfully.
        return resolve_name(f"{self.package}:{function}")(**arguments)


SUITES = {
    "atari": Suite("atari", "AtariConfig"),
    "mujoco": Suite("deepmdp.suites.mujoco", "MujocoConfig"),
    "minigrid": Suite("deepmdp.suites.minigrid", "MinigridConfig"),
}


def train(suite: Suite, parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="the run folder; repeat the command to continue it")
    parser.add_settings(suite.config)
    given = parser.given(arguments)
    out = given.pop("out")
    suite.call("train", suite.config.resolve(given), out=out, **given)


def resume(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_settings(SUITES["atari"].config, changeable_only=True)
    _call_on_run("resume", parser.given(arguments))


def evaluate(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--video", metavar="FILE", help="film the first episode of an Atari run, as .mp4 or .avi")
    parser.add_settings(EvaluationConfig)
    scores = [episode.score for episode in _call_on_run("evaluate", parser.given(arguments))]
    mean = statistics.fmean(scores)
    digits = text.decimals(*scores)
    error = statistics.stdev(scores) / len(scores) ** 0.5 if len(scores) > 1 else None
    spread = "" if error is None else f" ± {error:,.{digits}f} (standard error)"
    print(f"Mean score {mean:,.{digits}f}{spread} over {text.plural(len(scores), 'episode')}")


def _call_on_run(function: str, given: dict[str, Any]) -> Any:
    folder = resolve_name("deepmdp.runs.folder:RunFolder")(given["run"])
    name = folder.read_record()["suite"]
    if name not in SUITES:
        raise unknown("suite", name, SUITES)
    if "video" in given and name != "atari":
        raise UsageError(f"--video films Atari games, but {folder.path} is a {name} run")
    return SUITES[name].call(function, folder.read_config(SUITES[name].config), **given)


def donut(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder; one that holds models is drawn again")
    parser.add_settings(resolve_name("donut_world.config:DonutConfig"))
    given = parser.given(arguments)
    resolve_name("donut_world:run")(**given)


def sweep(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("file", metavar="FILE", type=Path, help="the sweep file (TOML)")
    parser.add_argument("--out", metavar="DIR", type=Path, required=True, help="where the run folders go")
    parser.add_settings(SweepOptions)
    given = parser.given(arguments)
    file, out = given.pop("file"), given.pop("out")
    configs = {name: suite.config for name, suite in SUITES.items()}
    resolve_name("deepmdp.sweeps.sweep:sweep")(file, out, configs, SweepOptions.resolve(given))


def status(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("root", metavar="DIR", type=Path, help="a sweep or run folder")
    given = parser.given(arguments)
    print(resolve_name("deepmdp.sweeps.status:status")(**given))


def report(parser: Parser, arguments: list[str]) -> None:
    sources = "a run or sweep folder, a CSV file of scores, or Dopamine's JSON (a file or a folder of them)"
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help=sources)
    parser.add_argument("--out", metavar="DIR", required=True, help="where the page, figures and tables go")
    parser.add_settings(ReportOptions)
    given = parser.given(arguments)
    print(resolve_name("deepmdp.reports.tables:for_terminal")(resolve_name("deepmdp:report")(**given)))
    print(f"\nOpen {Path(given['out']) / 'index.html'}")


def bench(parser: Parser, arguments: list[str]) -> None:
    kind = resolve_name("atari.config:BenchConfig")
    parser.add_settings(kind)
    options = kind.resolve(parser.given(arguments))
    speeds, hardware = resolve_name("atari.bench:bench")(options)
    each = f", as {' + '.join(f'{speed:.1f}' for speed in speeds)}" if len(speeds) > 1 else ""
    print(f"{sum(speeds):.1f} steps/s{each}: {options.agent} on {options.game} ({hardware})")


def agents(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("suite", nargs="?", choices=SUITES, default="atari", help="whose presets to list")
    print(
        resolve_name("deepmdp.objectives.table:preset_table")(SUITES[parser.given(arguments)["suite"]].config.presets)
    )


def linear(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="where the figure and the numbers go")
    parser.add_settings(resolve_name("deepmdp.suites.linear.config:LinearConfig"))
    given = parser.given(arguments)
    resolve_name("deepmdp.suites.linear.experiment:run")(**given)


class Command(NamedTuple):
    run: Callable[[Parser, list[str]], None]
    usage: str
    summary: str


COMMANDS = {
    "train": Command(
        partial(train, SUITES["atari"]),
        "--game GAME --out DIR [options]",
        "Train C51 on an Atari game, with DeepMDP or other losses.",
    ),
    "resume": Command(resume, "RUN [options]", "Continue a run from its last checkpoint."),
    "evaluate": Command(evaluate, "RUN [options]", "Play whole games with a trained agent."),
    "donut": Command(donut, "--out DIR [options]", "Learn a 2-D latent in Donut World and draw its metric."),
    "sweep": Command(sweep, "FILE --out DIR [options]", "Train many runs, here or on Slurm. Repeat it to go on."),
    "status": Command(status, "DIR", "Show the state of every run in a sweep."),
    "report": Command(report, "SOURCE… --out DIR [options]", "Report the per-game improvement over a baseline."),
    "bench": Command(bench, "[options]", "Measure this machine's training speed."),
    "agents": Command(agents, "[SUITE]", "List the agent presets and the losses that each adds."),
    "linear": Command(linear, "--out DIR [options]", "Show that a stop-gradient keeps a linear encoder apart."),
    "mujoco": Command(
        partial(train, SUITES["mujoco"]),
        "--task TASK --out DIR [options]",
        "Train TD3 on MuJoCo, with distractors if you like.",
    ),
    "minigrid": Command(
        partial(train, SUITES["minigrid"]), "--task TASK --out DIR [options]", "Train a recurrent agent on MiniGrid."
    ),
}


def _dispatch(arguments: list[str]) -> None:
    name, *rest = arguments or ["--help"]
    if name in ("-h", "--help"):
        print("usage: deepmdp COMMAND [options]\n")
        print("\n".join(f"  {key:<10}{command.summary}" for key, command in COMMANDS.items()))
        print("\n`deepmdp COMMAND --help` lists a command's options.")
    elif name == "--version":
        print(resolve_name("deepmdp.runs.provenance:version")("deepmdp"))
    elif name in COMMANDS:
        command = COMMANDS[name]
        command.run(Parser(name, command.usage, command.summary), rest)
    else:
        raise unknown("command", name, COMMANDS)


def main(arguments: list[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A locale without ± or γ is no reason to stop.
    try:
        _dispatch(sys.argv[1:] if arguments is None else arguments)
    except (DeepMDPError, Interrupted) as error:
        return _fail(str(error), error.exit_status)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"deepmdp: {text.printable(message)}", file=sys.stderr)
    return status
