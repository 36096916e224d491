"""Works out the preprocessing that no file states, by trying the usual kinds on pictures."""
