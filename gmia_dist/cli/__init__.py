"""The `gmia-dist` command: parse, call the public API, print."""

import atexit
import gc
import logging
import sys
from typing import Any

import click

from gmia_dist import __version__
from gmia_dist.cli import analysis, mining, results, stages
from gmia_dist.cli.solve import solve
from gmia_dist.errors import GmiaError
from gmia_dist.text import printable

COLLECT_EVERY = 100_000  # allocations


class _Messages(logging.Handler):
    """Writes to whatever stderr is now, so that a progress bar can make room."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the workflow

    def invoke(self, ctx: click.Context) -> Any:
        from gmia_dist.cluster.memory import keep_freed

        keep_freed()
        # Most of a short command is imports, whose objects the collector would visit again and
        # again, and once more at exit.
        gc.set_threshold(COLLECT_EVERY)
        atexit.register(gc.freeze)
        logger, messages = logging.getLogger("gmia_dist"), _Messages()
        logger.addHandler(messages)
        logger.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except GmiaError as error:
            lines = str(error).split("\n")
            raise click.ClickException("\n".join(map(printable, lines))) from error
        except KeyboardInterrupt as error:
            raise click.ClickException("interrupted. The same command resumes.") from error
        finally:
            logger.removeHandler(messages)


@click.group(
    cls=_Commands,
    commands=[*stages.COMMANDS, *results.COMMANDS, *mining.COMMANDS, *analysis.COMMANDS, solve],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="gmia-dist")
def main() -> None:
    """Recognise people by their voices or faces, and measure how often that errs.

    Start with `gmia-dist demo`. Then give `gmia-dist run FOLDER my.zarr` a folder that has a
    sub-folder for each person. The results go into the store my.zarr, which the other commands
    take as STORE.
    """
