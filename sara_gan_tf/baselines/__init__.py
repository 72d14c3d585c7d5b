"""The methods that SARA-GAN is compared with."""
