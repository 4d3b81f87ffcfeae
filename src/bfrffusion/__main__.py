"""`python -m bfrffusion`, which is also what `accelerate launch -m bfrffusion` runs."""

from bfrffusion.cli import main

if __name__ == "__main__":
    main()
