"""The table of commands. Each imports what it needs when it runs, so that --help and reports start without torch."""

import os
import statistics
import sys
from collections.abc import Callable
from pkgutil import resolve_name
from typing import NamedTuple

from deepmdp import text
from deepmdp.errors import DeepMDPError, Interrupted, unknown
from deepmdp.flags import Parser
from deepmdp.runs.config import EvaluationConfig
from deepmdp.settings import flag

ATARI_CONFIG = "atari.config:AtariConfig"


def train(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("--out", metavar="DIR", required=True, help="the run folder; repeat the command to continue it")
    parser.add_settings(resolve_name(ATARI_CONFIG))
    given = parser.given(arguments)
    out = given.pop("out")
    resolve_name(ATARI_CONFIG).resolve(given)  # A mistake shows at once, before torch loads.
    resolve_name("atari:train")(out=out, **given)


def resume(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_settings(resolve_name(ATARI_CONFIG), changeable_only=True)
    given = parser.given(arguments)
    resolve_name("atari:resume")(**given)


def evaluate(parser: Parser, arguments: list[str]) -> None:
    parser.add_argument("run", metavar="RUN", help="the run folder")
    parser.add_argument("--video", metavar="FILE", help="film the first episode, as .mp4 or .avi")
    parser.add_settings(EvaluationConfig)
    given = parser.given(arguments)
    scores = [episode.score for episode in resolve_name("atari:evaluate")(**given)]
    spread = f" ± {statistics.stdev(scores) / len(scores) ** 0.5:,.1f} (standard error)" if len(scores) > 1 else ""
    print(f"Mean score {statistics.fmean(scores):,.1f}{spread} over {text.plural(len(scores), 'episode')}")


def bench(parser: Parser, arguments: list[str]) -> None:
    kind = resolve_name("atari.config:BenchConfig")
    parser.add_settings(kind)
    options = kind.resolve(parser.given(arguments))
    speeds, hardware = resolve_name("atari.bench:bench")(options)
    each = f", as {' + '.join(f'{speed:.1f}' for speed in speeds)}" if len(speeds) > 1 else ""
    print(f"{sum(speeds):.1f} steps/s{each}: {options.agent} on {options.game} ({hardware})")


def agents(parser: Parser, arguments: list[str]) -> None:
    from deepmdp.objectives.config import AGENTS

    parser.given(arguments)
    for name, settings in AGENTS.items():
        flags = " ".join(f"{flag(key)} {value}" for key, value in settings.items())
        print(f"{name:<10}{flags or 'no auxiliary loss'}")


class Command(NamedTuple):
    run: Callable[[Parser, list[str]], None]
    usage: str
    summary: str


COMMANDS = {
    "train": Command(train, "--game GAME --out DIR [options]", "Train C51 or C51+DeepMDP on an Atari game."),
    "resume": Command(resume, "RUN [options]", "Continue a run from its last checkpoint."),
    "evaluate": Command(evaluate, "RUN [options]", "Play whole games with a trained agent."),
    "bench": Command(bench, "[options]", "Measure this machine's training speed."),
    "agents": Command(agents, "", "List the agent presets and the losses that each adds."),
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
    print(f"deepmdp: {message}", file=sys.stderr)
    return status
