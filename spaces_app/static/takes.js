// The Generate tab: the piece, or one of `saved.takes`, or the take that is being written.
class TakesPanel extends Panel {
  run = null; // the request that is being written: its `key` once it has begun, and whether it is `stopped`
  rewriting = false;
  selection = null;
  lastRating = Promise.resolve();

  constructor(...parts) {
    super(...parts);
    this.menu = make("select", "", [], { ariaLabel: "Take", onchange: () => this.choose(this.menu.value || null) });
    this.writing = make("span", "writing", [make("span", "", "Writing…", { role: "status" }), button("Stop", () => this.stop())]);
    this.find(".tools").append(this.menu, this.writing);
    this.drawTools();
  }

  pieceChanged() {
    this.stop();
    saved.take = this.run = this.pieceView = null;
    super.pieceChanged();
  }

  async load() {
    const piece = saved.piece;
    try {
      const view = await ask(this.server.show_piece, piece);
      if (piece !== saved.piece) return;
      this.pieceView = view;
      if (!this.run) this.choose(saved.take);
    } catch {
      if (!this.run) this.failed();
    }
  }

  choose(key) {
    const take = saved.takes.find((other) => other.key === key);
    saved.take = take?.key ?? null;
    this.show(take ?? { ...this.pieceView, caption: this.rewriting ? "Drag across the roll to select bars." : "" });
    this.drawTools();
  }

  // Bars are selected on the piece, which is what gets rewritten, and never on a take.
  show(view) {
    const selects = this.rewriting && !view.key;
    this.player.selection = selects ? this.selection : null;
    this.player.onSelect = selects ? (bars) => this.fill({ replace: [...new Set(bars)].join("-") }) : null;
    super.show(view);
  }

  // Follows the mode and the field of bars.
  setBars(rewriting, text) {
    const numbers = (text?.match(/[1-9]\d*/g) ?? []).map(Number);
    const changed = rewriting || this.rewriting;
    Object.assign(this, { rewriting, selection: numbers.length ? [numbers[0], numbers.at(-1)] : null });
    if (changed && !this.run && this.pieceView) this.choose(rewriting ? null : saved.take);
  }

  write() {
    this.stop();
    this.player.pause();
    this.run = { key: null, stopped: false };
    this.send({});
    this.working(" ");
    this.drawTools();
    this.root.scrollIntoView({ block: "nearest" });
  }

  stop() {
    if (this.run) this.run.stopped = true;
    if (this.run?.key) this.server.stop({ key: this.run.key });
  }

  // A take that a later request has cut short is kept too.
  receive(view) {
    const current = this.run && view.id === this.wanted;
    if (view.writing) {
      if (!current || this.run.stopped) this.server.stop({ key: view.key });
      if (current) this.run.key = view.key;
      if (current && view.versions) this.show(view);
      return;
    }
    if (!view.error) saved.takes.push({ ...view, number: (saved.takes.at(-1)?.number ?? 0) + 1 });
    if (!current) return this.drawTools();
    this.run = null;
    this.choose(view.error ? saved.take : view.key);
    if (view.error) notify(this.notice, `That did not work: ${view.error}`);
    this.root.scrollIntoView({ block: "nearest" });
  }

  failed() {
    this.run = null;
    this.choose(saved.take);
    notify(this.notice, `That did not work: ${UNREACHABLE}`, ...(this.pieceView ? [] : [button("Try again", () => this.refresh())]));
  }

  drawTools() {
    const takes = saved.takes.map((take) => new Option(`Take ${take.number}: ${take.name}`, take.key));
    this.menu.replaceChildren(...takes.reverse(), new Option("The piece", ""));
    this.menu.value = saved.take ?? "";
    this.menu.hidden = Boolean(this.run) || !takes.length;
    this.writing.hidden = !this.run;
  }

  actions(version) {
    if (!version.onward) return [];
    const levels = this.player.view.ratings.map((level) => button(level, () => this.rate(version, level), { pressed: version.rating === level }));
    return [
      button("Continue from this", () => this.continueFrom(version), { className: "onward" }),
      ...super.actions(version),
      make("span", "rating", ["How catchy?", make("span", "levels", levels)]),
    ];
  }

  async continueFrom(version) {
    if (await this.open(version)) this.fill(version.onward, () => this.write());
  }

  // Sets some of the controls by name. Gradio then calls `filled`.
  fill(values, filled = () => {}) {
    Object.assign(this, { filling: values, filled });
    this.trigger("input");
  }

  // Ratings are sent in turn, since the last one counts. A button looks pressed once its rating is saved.
  rate(version, rating) {
    this.lastRating = this.lastRating
      .then(() => ask(this.server.rate, { rated: version.rated, rating }))
      .then(() => {
        version.rating = rating;
        notify(this.notice);
        if (this.player.view) this.player.drawControls();
      })
      .catch((error) => notify(this.notice, `That did not work: ${error.message}`));
  }
}
