// The one audio element that all panels share, so that only one take plays at a time.

export class Player {
  audio = new Audio();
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
    this.owner = owner;
    this.takeId = take.id;
    this.audio.src = this.urlOf(take.file);
    this.audio.play().catch(() => {}); // the next take interrupted it, or `failed` tells
  }

  /** @param {object} owner */
  stop(owner) {
    if (owner !== this.owner) return;
    this.audio.pause();
    this.owner = null;
  }
}
