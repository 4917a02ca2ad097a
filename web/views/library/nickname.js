// A guest's nickname identifies the author of each item to the lab's owner.
import { html, nothing, render } from "lit-html";
import { getErrorMessage } from "../../components/formatting.js";
import { createSubmitHandler, renderError } from "../../components/forms.js";
import { MAX_NICKNAME_LENGTH } from "../../runtime/constants.js";

/** @import {Library} from "../../storage/library.js" */

/**
 * @param {string} promptText
 * @param {string} nickname
 * @param {(nickname: string) => unknown} onSubmit
 */
export function renderNicknameForm(promptText, nickname, onSubmit) {
  const handleSubmit = createSubmitHandler((formValues) => onSubmit(formValues.nickname));
  return html`<form class="panel row nickname" @submit=${handleSubmit}>
    <p>${promptText}</p>
    <input name="nickname" aria-label="Nickname" placeholder="Nickname" value=${nickname}
      maxlength=${MAX_NICKNAME_LENGTH} required>
    <button>Set nickname</button>
  </form>`;
}

/**
 * Shows a form above every view until the guest has set a nickname.
 * @param {Library} library
 * @param {HTMLElement} container
 */
export function promptForNickname(library, container) {
  const element = document.createElement("div");
  container.prepend(element);

  /** @param {string} nickname */
  const saveNickname = (nickname) =>
    library.setNickname(nickname).catch((error) => renderPrompt(getErrorMessage(error)));

  /** @param {string} [errorMessage] */
  function renderPrompt(errorMessage = "") {
    const promptText =
      "You are a guest here. Give a nickname, so that your work is saved under it.";
    render([renderNicknameForm(promptText, "", saveNickname), renderError(errorMessage)], element);
  }

  async function checkNickname() {
    const overview = await library.getOverview().catch(() => undefined);
    if (overview?.needs_nickname) renderPrompt();
    else if (overview) {
      render(nothing, element);
      stopListening();
    }
  }
  const stopListening = library.onChange(checkNickname);
  checkNickname();
}
