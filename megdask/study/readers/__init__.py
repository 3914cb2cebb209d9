"""From files and objects to trials, through MNE, mne-bids and pymatreader."""
