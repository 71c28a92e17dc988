"""Commands whose `--help` ends with the presets or the stages, read only when it is shown."""

import click


class PresetListingCommand(click.Command):
    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        """A preset's first line is a comment that describes it."""
        from ..composition import PRESETS

        paths = sorted(PRESETS.glob("*.yaml"), key=lambda path: path.stem)
        with formatter.section("Presets"):
            formatter.write_dl(
                (path.stem, path.read_text("utf-8").partition("\n")[0].removeprefix("# "))
                for path in paths
            )
        super().format_epilog(context, formatter)


class StageListingCommand(click.Command):
    def format_epilog(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        from ..composition import read_template_stages

        with formatter.section("Stages, of which a workspace has those that its branches need"):
            formatter.write_text(", ".join(read_template_stages()))
        super().format_epilog(context, formatter)


class OverviewGroup(PresetListingCommand, StageListingCommand, click.Group):
    """Lists both, after its commands."""
