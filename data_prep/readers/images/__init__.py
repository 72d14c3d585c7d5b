"""Images: DICOM, volumes and pictures."""
