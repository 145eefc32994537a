"""Prints 60 matmul workloads with sides from 16 to 16,384, drawn evenly in their logarithms.

    crosskern bench $(draw_shapes.py SEED) --type bf16 -d cuda --peers --rounds 1

Every other shape has multiples of 64 for its sides, which is what vendors tune for.
"""

import argparse
import random


def side(dice: random.Random, unit: int) -> int:
    return max(1, round(2 ** dice.uniform(4, 14) / unit)) * unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    dice = random.Random(parser.parse_args().seed)
    for unit in [1, 64] * 30:
        print("matmul/f32/" + "x".join(str(side(dice, unit)) for _ in "mnk"))


if __name__ == "__main__":
    main()
