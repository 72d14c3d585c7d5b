"""ViGU (Huang et al., 2023) and the methods it is compared with."""
