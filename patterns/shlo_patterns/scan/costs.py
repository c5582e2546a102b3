"""Chooses a form for a recurrence."""

from shlo_patterns.scan.forms import Form


def choose_form(recurrence, steps, options):
    if options.form in ("auto", "blocked"):
        return Form("blocked", 4)
    return Form(options.form)
