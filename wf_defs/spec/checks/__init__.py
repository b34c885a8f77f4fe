"""Finds what is wrong with a pipeline, short of running it."""


def check_pipeline(project, draft, inputs, *, reads_files):
    return list(draft.document.mistakes)
