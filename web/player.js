// The one player that all panels share, so that only one take plays at a time.

const FADE_SECONDS = 0.01;
const BEFORE_JOIN_SECONDS = 2;
const LONGEST_PRELOADED_SECONDS = 60;

/** @type {AudioContext | undefined} */
let sharedContext;

/** @param {string} url */
async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Plays an edit, and switches to its original in place. Unlike an audio element, it loops with no gap. */
class Comparison {
  paused = false;
  startedAt = 0;
  duration = 0;
  /** @type {Map<string, Promise<AudioBuffer>>} */
  buffers = new Map();
  /** @type {{source: AudioBufferSourceNode, fader: GainNode} | undefined} */
  voice;

  /** @param {string[]} urls  The result's, then the original's. @param {number | null} loopRate @param {(error: Error) => void} onError */
  constructor(urls, loopRate, onError) {
    this.context = sharedContext ??= new AudioContext();
    this.urls = urls;
    this.loopRate = loopRate;
    this.onError = onError;
    this.wanted = "";
  }

  /** A loop is decoded at its own rate, since resampling would put a click at its ends. @param {string} url */
  buffer(url) {
    const decode = async () => {
      const decoder = this.loopRate ? new OfflineAudioContext(1, 1, this.loopRate) : this.context;
      return decoder.decodeAudioData(await (await fetched(url)).arrayBuffer());
    };
    const buffer = this.buffers.get(url) ?? decode();
    this.buffers.set(url, buffer);
    return buffer;
  }

  /** @param {boolean} original */
  async hear(original) {
    const url = (this.wanted = this.urls[Number(original)]);
    try {
      const [buffer] = await Promise.all([this.buffer(url), this.context.resume()]);
      if (this.paused || url !== this.wanted) return;
      this.start(buffer);
      if (buffer.duration < LONGEST_PRELOADED_SECONDS) await Promise.allSettled(this.urls.map((other) => this.buffer(other)));
    } catch (error) {
      if (!this.paused) this.onError(/** @type {Error} */ (error));
      this.pause();
    }
  }

  /** @param {AudioBuffer} buffer */
  start(buffer) {
    const { context } = this;
    const [now, isSwitch] = [context.currentTime, Boolean(this.voice)];
    if (!isSwitch) {
      this.duration = buffer.duration;
      this.startedAt = now - (this.loopRate ? Math.max(buffer.duration / 2, buffer.duration - BEFORE_JOIN_SECONDS) : 0);
    }
    this.fadeOut();
    const source = new AudioBufferSourceNode(context, { buffer, loop: Boolean(this.loopRate) });
    const fader = new GainNode(context);
    if (isSwitch) fader.gain.setValueAtTime(0, now).linearRampToValueAtTime(1, now + FADE_SECONDS);
    source.connect(fader).connect(context.destination);
    source.addEventListener("ended", () => (this.paused ||= this.voice?.source === source));
    source.start(now, this.currentTime);
    this.voice = { source, fader };
  }

  fadeOut() {
    const now = this.context.currentTime;
    this.voice?.fader.gain.setValueAtTime(1, now).linearRampToValueAtTime(0, now + FADE_SECONDS);
    this.voice?.source.stop(now + FADE_SECONDS);
  }

  get currentTime() {
    const elapsed = this.duration ? this.context.currentTime - this.startedAt : 0;
    return this.loopRate && this.duration ? elapsed % this.duration : elapsed;
  }

  pause() {
    if (!this.paused) this.fadeOut();
    this.paused = true;
  }
}

export class Player {
  element = new Audio();
  /** @type {HTMLAudioElement | Comparison} */
  audio = this.element;
  /** @type {object | null} */
  owner = null;
  /** @type {string | null} */
  takeId = null;
  isOriginal = false;

  /** The id of the take that `owner` is playing, if any. @param {object} owner */
  playing(owner) {
    return owner === this.owner && !this.audio.paused ? this.takeId : null;
  }

  /** From 0 to 1 along a take's waveform. @param {number} seconds  Its length. @param {number} offset  Where it begins. */
  progress(seconds, offset) {
    const time = this.audio.currentTime - offset;
    return Math.min(1, (offset < 0 ? time % this.audio.duration : time) / seconds || 0);
  }

  /**
   * @param {object} owner @param {string} takeId
   * @param {{urls: string[], loopRate: number | null, onError: (error: Error) => void}} what  A second URL is an edit's original.
   */
  play(owner, takeId, { urls, loopRate, onError }, original = false) {
    this.audio.pause();
    Object.assign(this, { owner, takeId });
    if (urls.length > 1 || loopRate) {
      this.audio = new Comparison(urls, loopRate, onError);
      this.compare(original);
      return;
    }
    this.isOriginal = false;
    this.audio = this.element;
    this.element.src = urls[0];
    this.element.onerror = () => {
      this.element.pause();
      fetched(urls[0]).then(() => onError(new Error("The browser could not play this take.")), onError);
    };
    this.element.play().catch(() => {}); // the next take interrupted it, or `onerror` tells
  }

  /** @param {boolean} original */
  compare(original) {
    this.isOriginal = original;
    if (this.audio instanceof Comparison) this.audio.hear(original);
  }

  /** @param {object} owner */
  stop(owner) {
    if (owner !== this.owner) return;
    this.audio.pause();
    this.owner = null;
  }
}
