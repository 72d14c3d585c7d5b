"""SARA-GAN (Yuan et al., 2020) and the methods it is compared with."""
