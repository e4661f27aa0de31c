"""What the commands share, so that an option, a check or a line of output is written once.

An option is the library's keyword, with dashes. The function that adds it also adds its check,
and `main` runs those before the command imports torch.
"""

from fastmargin.cli.common.batch import add_images, each_input, listed_images
from fastmargin.cli.common.options import (
    add_cache,
    add_channels,
    add_classifier,
    add_computing,
    add_folds,
    add_ignore,
    add_input,
    add_json,
    add_model,
    add_pixel_size,
    add_scheduler,
    add_seed,
    add_settings,
    add_table,
    add_threads,
    add_training_computing,
    add_weights,
    computing,
    load_model,
    open_classifier,
    reading,
    require_input,
)
from fastmargin.cli.common.outputs import (
    add_demo,
    add_file_output,
    add_model_output,
    add_output,
    add_report_output,
    add_study_output,
    deliver,
    require_folder,
    show_model,
    study,
    train,
)
from fastmargin.cli.common.parsing import (
    Parser,
    UsageError,
    add_check,
    add_commands,
    keywords,
    number,
    only,
)
from fastmargin.cli.common.printing import (
    announce,
    complain,
    list_failures,
    note,
    remark,
    say,
    show,
)

__all__ = [
    "Parser", "UsageError", "add_cache", "add_channels", "add_check", "add_classifier",
    "add_commands", "add_computing", "add_demo", "add_file_output", "add_folds", "add_ignore",
    "add_images", "add_input", "add_json", "add_model", "add_model_output", "add_output",
    "add_pixel_size", "add_report_output", "add_scheduler", "add_seed", "add_settings",
    "add_study_output", "add_table", "add_threads", "add_training_computing", "add_weights",
    "announce", "complain", "computing", "deliver", "each_input", "keywords", "list_failures",
    "listed_images", "load_model", "note", "number", "only", "open_classifier", "reading", "remark",
    "require_folder",
    "require_input", "say", "show", "show_model", "study", "train",
]  # fmt: skip
