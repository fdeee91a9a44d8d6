// The Similar tab: the files in `saved.others`, or the examples until there are any.
class SimilarPanel extends Panel {
  vectors = new WeakMap(); // by piece, for the chosen model
  match = null;

  constructor(...parts) {
    super(...parts);
    const input = make("input", "", [], { type: "file", multiple: true });
    this.refusals = make("p", "notice", [], { role: "alert" });
    this.find(".tools").append(make("label", "file", ["Add files to compare, or drop them here", input], { id: "others" }), this.refusals);
    onFiles(this.root, input, (files) => this.add(files));
    this.find(".above").onclick = ({ target: { dataset } }) => dataset.action && this.act(dataset.action, this.ranked[dataset.at]);
  }

  async add(files) {
    const { maxFiles, maxTotalNotes } = SETTINGS;
    const limit = `this page ranks up to ${maxFiles} files, with ${maxTotalNotes.toLocaleString("en")} notes`;
    const problems = [];
    this.wanted = null;
    for (const [at, file] of files.entries()) {
      if (saved.others.length >= maxFiles) {
        problems.push(`Left out ${file.name}${at + 1 < files.length ? ` and ${files.length - at - 1} more` : ""}: ${limit}`);
        break;
      }
      this.working(`Reading file ${at + 1} of ${files.length}…`);
      try {
        const piece = await PieceMenu.instance.readFile(file);
        if (saved.others.some((other) => samePiece(other, piece))) continue;
        if (saved.others.reduce((sum, other) => sum + other.notes, piece.notes) > maxTotalNotes) problems.push(`Left out ${file.name}: ${limit}`);
        else saved.others.push(piece);
      } catch (error) {
        problems.push(error.message);
      }
    }
    notify(this.refusals, problems);
    this.refresh();
  }

  act(action, piece) {
    if (action === "open") return PieceMenu.instance.open(piece);
    if (action === "remove") saved.others = saved.others.filter((other) => other !== piece);
    else this.match = piece;
    this.listening = action === "listen";
    this.refresh();
  }

  choicesChanged() {
    this.vectors = new WeakMap();
    super.choicesChanged();
  }

  load() {
    const own = saved.others.length > 0;
    this.ranked = own ? [...saved.others] : SETTINGS.examples;
    if (!this.ranked.includes(this.match)) this.match = null;
    const others = this.ranked.map((piece) => (this.vectors.has(piece) ? { name: piece.name, vector: this.vectors.get(piece) } : piece));
    this.send({ others, own, match: this.match });
  }

  show(view) {
    view.vectors?.forEach((vector, at) => this.vectors.set(this.ranked[at], vector));
    super.show({ ...view, key: view.id });
    if (this.listening && this.player.view) {
      this.find(".player").scrollIntoView({ block: "nearest" });
      this.player.toggle();
    }
    this.listening = false;
  }
}
