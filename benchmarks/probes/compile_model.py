# mypy: disable-error-code="import-not-found"
"""compile_model.py MODEL PACKAGE: times reading, compiling and saving."""

import sys
import time

import tensorkiln


def main(model: str, package: str) -> None:
    start = time.monotonic()
    try:
        tensorkiln.compile(model).save(package)
    except tensorkiln.Error as error:
        sys.exit(str(error))
    print("probe seconds", time.monotonic() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
