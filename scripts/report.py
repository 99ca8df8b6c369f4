"""Write report.html: the verdict, the search and the trained model on one page. It works during a search too."""

from argparse import ArgumentParser, Namespace

from nasfcos.scripts import options


def configure(parser: ArgumentParser) -> None:
    options.add_run(parser)


def execute(args: Namespace, given: options.Json) -> options.Json:
    from nasfcos.workflow.results import report

    return report(args.run, given)


def show(result: options.Json) -> None:
    print(f"Wrote {result['path']}.")
