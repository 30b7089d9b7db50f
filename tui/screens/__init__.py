"""The full screens: the five tabs, and the diff and facts screens that open over them."""
