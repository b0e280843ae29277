"""What a run writes to its folder, and when."""

from collections.abc import Sequence
from pathlib import Path

from litepde.surrogate.folder import BOARD, Contents, Member, write_folder, write_log, write_scores
from litepde.surrogate.reporting import examine_held_out, write_page
from litepde.training.board import Board
from litepde.training.state import CHECKPOINT, Run, save_checkpoint
from litepde.training.validation import Task


class Recorder:
    """Writes nothing if it has no folder.

    An older model in the folder stays whole until the new one replaces it, and the checkpoint goes last.
    """

    def __init__(self, folder: Path | None, *, tensorboard: bool) -> None:
        self.folder = folder
        self.board = Board(folder / BOARD) if folder and tensorboard else None

    def checkpoint(self, run: Run) -> None:
        if self.folder:
            save_checkpoint(run, self.folder)
            write_log(self.folder, run.progress.log)
        if self.board:
            self.board.update(run.progress.log)

    def model(self, run: Run, tasks: Sequence[Task]) -> Contents:
        """Save the model before it is scored, so that nothing that happens in scoring can lose it."""
        members = [
            Member(
                task.name,
                stepper,
                task.statistics,
                task.split.horizon("test"),
                task.fingerprint,
                task.marks,
                task.record,
            )
            for stepper, task in zip(run.steppers, tasks, strict=True)
        ]
        contents = Contents(members, run.plan, run.progress.log, run.options)
        if self.folder:
            write_folder(self.folder, contents)
        if self.board:
            self.board.update(run.progress.log)
            self.board.writer.close()
        return contents

    def finish(self, contents: Contents, tasks: Sequence[Task]) -> None:
        """Examine the scored model, and save its scores and its report."""
        examine_held_out(contents.members, [task.split.test for task in tasks])
        if self.folder:
            write_scores(self.folder, contents.members)
            write_page(self.folder, contents)
            (self.folder / CHECKPOINT).unlink(missing_ok=True)
