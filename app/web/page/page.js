const STATUS_EVERY_MS = 1000;
const PREVIEW_EVERY_MS = 100;
const TROUBLES = {
  input: { starting: "Connecting", failed: "No picture" },
  model: { starting: "Loading", failed: "Model failed" },
  output: { starting: "Starting", failed: "Not publishing" },
};

const cards = new Map();
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
// fetch refuses an address with a login in it, and the page may have been opened by one.
const at = (path) => new URL(path, location.origin + location.pathname);

class Card {
  constructor(name) {
    this.element = document.querySelector("template").content.firstElementChild.cloneNode(true);
    this.previewUrl = at(`previews/${encodeURIComponent(name)}.jpg`);
    this.find("h2").textContent = name;
    this.find("canvas").ariaLabel = `${name}, before and after`;
    this.find(".stream").href = at(`streams/${encodeURIComponent(name)}.ts`);
    this.find("input").addEventListener("input", () => this.draw());
    new IntersectionObserver((changes) => (this.isInView = changes.at(-1).isIntersecting)).observe(this.element);
    document.querySelector("main").append(this.element);
    this.play();
  }

  find(selector) {
    return this.element.querySelector(selector);
  }

  show(camera) {
    const troubled = Object.keys(TROUBLES).filter((part) => camera[part].state !== "ok");
    const worst = troubled.find((part) => camera[part].state === "failed") ?? troubled[0];
    this.setState(worst ? camera[worst].state : "ok", worst ? TROUBLES[worst][camera[worst].state] : "Cleaning");
    this.setLive(camera.input.state === "ok");
    this.find(".trouble").textContent = troubled.map((part) => camera[part].detail).join("\n").trim();
    const figures = {
      fps: `${camera.fps.toFixed(1)} fps`,
      delay: `${Math.round(1000 * camera.delay_seconds)} ms`,
      dropped: camera.frames_dropped.toLocaleString(),
      snow: `${(100 * camera.snow_share).toFixed(1)}%`,
    };
    for (const [key, text] of Object.entries(figures)) this.find(`[data-figure="${key}"]`).textContent = text;
  }

  setState(state, text) {
    this.element.dataset.state = state;
    this.find(".state").textContent = text;
  }

  // An old picture is dimmed, so that nobody takes it for the present.
  setLive(isLive) {
    this.isLive = isLive;
    this.element.classList.toggle("stale", !isLive);
  }

  // The next picture is asked for only when the last has come, so a slow link just gets fewer.
  async play() {
    while (this.element.isConnected) {
      const pause = sleep(PREVIEW_EVERY_MS);
      if (this.isLive && this.isInView && !document.hidden) await this.fetchPicture().catch(() => sleep(STATUS_EVERY_MS));
      await pause;
    }
  }

  async fetchPicture() {
    const response = await fetch(this.previewUrl);
    if (response.status !== 200) return;
    const picture = await createImageBitmap(await response.blob());
    this.picture?.close();
    this.picture = picture;
    this.draw();
  }

  draw() {
    if (!this.picture) return;
    const canvas = this.find("canvas");
    const [width, height] = [this.picture.width, this.picture.height / 2];
    Object.assign(canvas, { width, height });
    const divide = Math.round((width * this.find("input").value) / 100);
    const context = canvas.getContext("2d");
    context.drawImage(this.picture, 0, -height);
    context.drawImage(this.picture, 0, 0, divide, height, 0, 0, divide, height);
    context.fillStyle = "#8cc2ff";
    context.fillRect(divide - 1, 0, 2, height);
    context.arc(divide, height / 2, width / 70, 0, 2 * Math.PI);
    context.fill();
  }
}

async function update() {
  const cameras = await (await fetch(at("status"))).json();
  for (const [name, card] of cards) {
    if (cameras.some((camera) => camera.name === name)) continue;
    card.element.remove();
    cards.delete(name);
  }
  for (const camera of cameras) {
    if (!cards.has(camera.name)) cards.set(camera.name, new Card(camera.name));
    cards.get(camera.name).show(camera);
  }
  const working = document.querySelectorAll('[data-state="ok"]').length;
  return `${working} of ${cameras.length} ${cameras.length === 1 ? "camera" : "cameras"} working`;
}

function showAbsence() {
  for (const card of cards.values()) {
    card.setState("failed", "Unknown");
    card.setLive(false);
  }
  return "desnow does not answer";
}

while (true) {
  if (!document.hidden) document.querySelector("#summary").textContent = await update().catch(showAbsence);
  await sleep(STATUS_EVERY_MS);
}
