// The theme leaves its Contents drawer open, over the section that the reader has just chosen.
addEventListener("click", (event) => event.target.closest("a")?.closest("dialog")?.close());
