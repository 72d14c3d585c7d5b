"""The methods that ViGU is compared with, besides DAGAN."""
