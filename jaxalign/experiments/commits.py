"""Keeping an experiment on one commit of each hub model, wherever its branch moves."""

from jaxalign.experiments.steps import Steps
from jaxalign.models.hub import resolve_commit


def find_commits(steps: Steps) -> dict[str, str]:
    """The present commit of each hub model that an unfinished step needs, and that the folder has none for."""
    workspace, corpus = steps.workspace, steps.workspace.config.corpus
    names = [model.source for model in steps.roster.models if model.source and steps.missing(model)]
    if steps.roster.runs and corpus and corpus.borrows_tokenizer and not workspace.corpus_folder.exists():
        names.append(str(corpus.tokenizer))
    found = {name: resolve_commit(name) for name in dict.fromkeys(names) if name not in workspace.commits}
    return {name: commit for name, commit in found.items() if commit}
