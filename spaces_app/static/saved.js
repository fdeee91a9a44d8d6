// The visitor's work, oldest first. It outlasts a reload and a restart of the server, and goes when the tab is closed.
const saved = { piece: SETTINGS.examples[0], pieces: [], others: [], takes: [], take: null, tab: null };
const SAVED_KEY = "midibert-1";

try {
  Object.assign(saved, JSON.parse(sessionStorage.getItem(SAVED_KEY)));
} catch {} // The browser may forbid storage.
const restoredTab = saved.tab;

// Browsers store about 5 MB. What is easiest to get again is left out first.
function save() {
  const kept = { ...saved };
  for (const list of ["others", "takes", "pieces"]) {
    do {
      try {
        return sessionStorage.setItem(SAVED_KEY, JSON.stringify(kept));
      } catch {}
    } while (kept[list].length && (kept[list] = kept[list].slice(Math.ceil(kept[list].length / 4))));
  }
}

addEventListener("pagehide", save);
document.addEventListener("visibilitychange", () => document.hidden && save());
