"""Prints docs/forms.md from the table of forms. A test checks that the page is current."""

from shlo_patterns.target.op_forms import FORMS

HEADING = """# Forms of ops

<!-- Generated: .venv/bin/python ci/form_reference.py > docs/forms.md -->

A back end may have an op and still refuse one form of it, or compute that wrongly. [`illegal=`](legalizing.md) and
[profiles](backends.md#profiles) name these forms. [Indexing](indexing.md#forms) and [Expansions](expansions.md) say
what each becomes. `arithmetic` stands for the ops that can make an infinity of finite numbers, and `elementwise` for
all that work element by element.

| Form | Meaning |
| --- | --- |"""

if __name__ == "__main__":
    print(HEADING)
    for name, form in sorted(FORMS.items()):
        print(f"| `{name}` | `{name.rpartition('.')[0]}` {form.description} |")
