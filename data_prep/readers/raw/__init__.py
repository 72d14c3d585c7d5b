"""Scanner readouts: MRD, Siemens and Pulseq."""
