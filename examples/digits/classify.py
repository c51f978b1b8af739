"""Draws an 8x8 digit and classifies it with a compiled Kiln package."""

import argparse
import sys

import numpy as np
import tensorkiln as tk

SHADES = " .:-=+*#%@"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", help="digits.onnx, compiled")
    parser.add_argument("sample", help="a .npy file: float32 [1, 1, 8, 8], from 0 to 1 (full ink)")
    args = parser.parse_args()

    try:
        images = np.load(args.sample)
        outputs = tk.Runner(args.package).run({"image": images})
    except (tk.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    for image, probabilities in zip(images, outputs["probabilities"], strict=True):
        for row in np.rint(image[0].clip(0, 1) * (len(SHADES) - 1)).astype(int):
            print("".join(2 * SHADES[level] for level in row))
        print(f"\nPredicted digit: {probabilities.argmax()} ({probabilities.max():.1%})")


if __name__ == "__main__":
    main()
