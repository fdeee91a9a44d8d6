// A tab's result. It asks for a new one when the piece or a choice has changed and the tab can be seen.
// Beside what `Player` shows, a view may have HTML `above` and `below` it, or be only `progress` or an `error`.
class Panel {
  static requests = 0;

  constructor(name, element, props, watch, trigger, server) {
    Object.assign(this, { root: element.querySelector(".panel"), trigger, server, stale: true });
    this.notice = this.find(".notice");
    this.player = new Player(this.find(".player"), server, this.notice, (version) => this.actions(version));
    watch("value", () => this.receive(JSON.parse(props.value)));
    document.addEventListener("piece", () => this.pieceChanged());
    new ResizeObserver(() => {
      if (!this.root.clientWidth) return this.player.pause();
      saved.tab = name;
      if (this.stale) this.refresh();
    }).observe(this.root);
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  pieceChanged() {
    this.player.pause();
    this.refresh();
  }

  choicesChanged() {
    this.refresh();
  }

  refresh() {
    this.wanted = null;
    this.working("Working…");
    this.stale = !this.root.clientWidth;
    if (!this.stale) this.load();
  }

  load() {
    this.send({});
  }

  send(more) {
    notify(this.notice);
    this.wanted = ++Panel.requests;
    this.trigger("submit", { request: { id: this.wanted, piece: saved.piece, ...more } });
  }

  // While there is a text, the old result is dimmed and cannot be used.
  working(text = "") {
    this.find(".progress").textContent = text;
    this.find(".result").inert = Boolean(text);
  }

  receive(view) {
    if (view.id !== this.wanted) return;
    if (view.progress) return this.working(view.progress);
    if (view.error) notify(this.notice, `That did not work: ${view.error}`);
    this.show(view);
  }

  failed() {
    this.show({});
    notify(this.notice, `That did not work: ${UNREACHABLE}`, button("Try again", () => this.refresh()));
  }

  show(view) {
    this.working();
    for (const place of ["above", "below"]) this.find(`.${place}`).innerHTML = view[place] ?? "";
    this.player.show(view.versions?.length ? { key: saved.piece, name: saved.piece.name, ...view } : null);
  }

  // The buttons that follow a version's downloads.
  actions(version) {
    return version.opens ? [button(version.opens.label, () => this.open(version), { className: "onward" })] : [];
  }

  open({ opens, midi }) {
    return PieceMenu.instance.open(PieceMenu.instance.read(opens.name, opens.data || midi));
  }
}
