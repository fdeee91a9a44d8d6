// The menu of pieces. Each change of `saved.piece` is announced by the event "piece" on the document.
class PieceMenu {
  static instance = null;

  constructor(element, server) {
    Object.assign((PieceMenu.instance = this), { root: element, server, notice: element.querySelector(".notice") });
    this.find("select").onchange = (event) => this.choose(this.listed[event.target.value]);
    this.find(".examples").append(...SETTINGS.examples.map((piece) => button(`♪ ${piece.name}`, () => this.choose(piece))));
    onFiles(document, this.find("input"), ([file]) => this.open(this.readFile(file)));
    this.draw();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  // Has the server check a file. A refusal names it.
  async readFile(file) {
    try {
      if (file.size > SETTINGS.maxBytes) throw new Error(`the file is larger than ${SETTINGS.maxBytes / 1e6} MB, which is this page's limit`);
      return await this.read(file.name.replace(/(.)\.[^.]*$/, "$1"), await base64Of(file));
    } catch (error) {
      throw new Error(`Could not open ${file.name}: ${error.message}`);
    }
  }

  read(name, midi) {
    return ask(this.server.read_piece, { name, midi });
  }

  // Opens a piece that may still be on its way, unless another is chosen meanwhile. Tells whether it did.
  async open(coming) {
    this.coming = coming;
    this.find(".about").textContent = "Opening…";
    try {
      const piece = await coming;
      if (this.coming !== coming) return false;
      if (![...SETTINGS.examples, ...saved.pieces].some((other) => samePiece(other, piece))) saved.pieces.push(piece);
      this.choose(piece);
      return true;
    } catch (error) {
      notify(this.notice, error.message);
      this.notice.scrollIntoView({ block: "nearest" });
      this.draw();
      return false;
    }
  }

  choose(piece) {
    const changed = !samePiece(piece, saved.piece);
    this.coming = null;
    if (changed) saved.piece = piece;
    notify(this.notice);
    this.draw();
    if (changed) document.dispatchEvent(new Event("piece"));
  }

  draw() {
    this.listed = [...SETTINGS.examples, ...saved.pieces];
    if (!this.listed.some((piece) => samePiece(piece, saved.piece))) this.listed.push(saved.piece);
    const options = this.listed.map((piece, at) => {
      const earlier = this.listed.slice(0, at).filter((other) => other.name === piece.name).length;
      return new Option(piece.name + (earlier ? ` (${earlier + 1})` : ""), at, false, samePiece(piece, saved.piece));
    });
    const groups = { "Your pieces": options.slice(SETTINGS.examples.length).reverse(), Examples: options.slice(0, SETTINGS.examples.length) };
    const filled = Object.entries(groups).filter(([, members]) => members.length);
    this.find("select").replaceChildren(...filled.map(([label, members]) => make("optgroup", "", members, { label })));
    this.find("select").value = this.listed.findIndex((piece) => samePiece(piece, saved.piece));
    this.find(".about").textContent = saved.piece.about;
  }
}

const samePiece = (one, other) => one.name === other.name && one.midi === other.midi;

// Calls `take` with the files that are chosen in an input, or dropped on an area.
function onFiles(area, input, take) {
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  };
  area.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  area.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    event.stopPropagation();
    take([...event.dataTransfer.files]);
  });
}
