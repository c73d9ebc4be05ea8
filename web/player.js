// The one player that all panels share, so that only one take plays at a time.

/** Repeats a file sample for sample. An audio element leaves a gap each time round. */
class Loop {
  /** @type {AudioContext | undefined} */
  static context;
  paused = false;
  /** @type {unknown} */
  error = null;
  duration = 0;
  startedAt = 0;

  /** @param {string} url @param {number} sampleRate */
  constructor(url, sampleRate) {
    this.context = Loop.context ??= new AudioContext();
    this.source = new AudioBufferSourceNode(this.context, { loop: true });
    this.start(url, sampleRate).catch((error) => (this.error = error));
  }

  /** @param {string} url @param {number} sampleRate */
  async start(url, sampleRate) {
    const bytes = await (await fetch(url)).arrayBuffer();
    // Decoded at its own rate, since resampling the file would put a click at its ends.
    this.source.buffer = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(bytes);
    await this.context.resume();
    if (this.paused) return;
    this.duration = this.source.buffer.duration;
    this.startedAt = this.context.currentTime;
    this.source.connect(this.context.destination);
    this.source.start();
  }

  get currentTime() {
    return (this.context.currentTime - this.startedAt) % this.duration;
  }

  pause() {
    if (this.duration && !this.paused) this.source.stop();
    this.paused = true;
  }
}

export class Player {
  element = new Audio();
  /** @type {HTMLAudioElement | Loop} */
  audio = this.element;
  /** @type {object | null} */
  owner = null;
  /** @type {string | null} */
  takeId = null;

  /** @param {(file: string) => string} urlOf */
  constructor(urlOf) {
    this.urlOf = urlOf;
  }

  /** The id of the take that `owner` is playing, if any. @param {object} owner */
  playing(owner) {
    return owner === this.owner && !this.audio.paused && !this.audio.error ? this.takeId : null;
  }

  /** @param {object} owner */
  failed(owner) {
    return owner === this.owner && this.audio.error !== null;
  }

  get progress() {
    return this.audio.currentTime / this.audio.duration || 0;
  }

  /** @param {object} owner @param {import("./ranking.js").Take} take */
  play(owner, take) {
    if (!take.file) return this.stop(owner);
    this.audio.pause();
    this.owner = owner;
    this.takeId = take.id;
    if (take.loopRate) {
      this.audio = new Loop(this.urlOf(take.file), take.loopRate);
      return;
    }
    this.audio = this.element;
    this.element.src = this.urlOf(take.file);
    this.element.play().catch(() => {}); // the next take interrupted it, or `failed` tells
  }

  /** @param {object} owner */
  stop(owner) {
    if (owner !== this.owner) return;
    this.audio.pause();
    this.owner = null;
  }
}
