import { html, render } from "lit-html";
import { installDropHandler } from "./file-drop.js";

/** @import {AppContext, Params, View, Route} from "./types.js" */

const DEFAULT_VIEW_NAME = "train";

/** Shows the view that the URL names. A view is mounted, and starts its workers, when first shown. */
export class Router {
  #routes;
  #tabsElement;
  #mainElement;
  /** @type {Map<string, {element: HTMLElement, view: View}>} */
  #mountedViews = new Map();
  #currentViewName = "";
  /** @type {AppContext | undefined} */
  #context;

  /**
   * @param {Record<string, Route>} routes
   * @param {HTMLElement} tabsElement
   * @param {HTMLElement} mainElement
   */
  constructor(routes, tabsElement, mainElement) {
    this.#routes = routes;
    this.#tabsElement = tabsElement;
    this.#mainElement = mainElement;
  }

  /**
   * Installs the navigation and drop listeners, and shows the view that the URL names.
   * @param {AppContext} context
   */
  start(context) {
    this.#context = context;
    addEventListener("popstate", () => this.#showCurrentView());
    document.addEventListener("click", (event) => this.#handleLinkClick(event));
    installDropHandler(
      () => this.#mountedViews.get(this.#currentViewName)?.view.dropTarget,
      context,
    );
    this.#showCurrentView();
  }

  /**
   * Shows a view and adds a history entry. With `replace`, it only updates the current view's URL.
   * @param {string} viewName
   * @param {Params} [params]
   */
  navigateTo(viewName, params = {}, { replace = false } = {}) {
    const otherParams = [...new URLSearchParams(params)].filter(([name]) => name !== "view");
    const query = `?${new URLSearchParams([["view", viewName], ...otherParams])}`;
    if (replace) {
      if (viewName === this.#currentViewName) history.replaceState(null, "", query);
      return;
    }
    if (query !== location.search) history.pushState(null, "", query);
    if (viewName !== this.#currentViewName) scrollTo(0, 0);
    this.#showCurrentView();
  }

  /** Handles a link such as `?view=play` without a page reload. @param {MouseEvent} event */
  #handleLinkClick(event) {
    const link = /** @type {Element} */ (event.target).closest('a[href^="?"]');
    const hasModifier = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!link || hasModifier || event.defaultPrevented) return;
    event.preventDefault();
    // Following the current view's tab would discard the view's state.
    if (link.matches('#tabs [aria-current="page"]')) return;
    const params = new URLSearchParams(link.getAttribute("href") ?? "");
    this.navigateTo(this.#getViewName(params), params);
  }

  /** @param {URLSearchParams} params */
  #getViewName(params) {
    const viewName = params.get("view") ?? "";
    return Object.hasOwn(this.#routes, viewName) ? viewName : DEFAULT_VIEW_NAME;
  }

  #showCurrentView() {
    const params = new URLSearchParams(location.search);
    const viewName = this.#getViewName(params);
    const previousView = this.#mountedViews.get(this.#currentViewName);
    if (previousView && viewName !== this.#currentViewName) {
      previousView.view.onHide?.();
      previousView.element.hidden = true;
    }
    this.#currentViewName = viewName;
    document.title = `${this.#routes[viewName].title} · Skyline Lab`;
    const renderTabGroup = (/** @type {string} */ label, /** @type {boolean} */ isPrimary) => {
      const tabLinks = Object.entries(this.#routes)
        .filter(([, route]) => Boolean(route.isPrimary) === isPrimary)
        .map(
          ([tabName, { title }]) =>
            html`<a href="?view=${tabName}" aria-current=${tabName === viewName ? "page" : "false"}>${title}</a>`,
        );
      return html`<div role="group" aria-label=${label}>${tabLinks}</div>`;
    };
    const tabGroups = [renderTabGroup("Start here", true), renderTabGroup("More tools", false)];
    render(tabGroups, this.#tabsElement);
    const { element, view } = this.#mountedViews.get(viewName) ?? this.#mountView(viewName);
    element.hidden = false;
    params.delete("view");
    view.onShow(params);
  }

  /** @param {string} viewName */
  #mountView(viewName) {
    const { title, mount } = this.#routes[viewName];
    const element = this.#mainElement.appendChild(document.createElement("section"));
    element.className = `view view-${viewName}`;
    element.ariaLabel = `${title} view`;
    const mountedView = {
      element,
      view: mount(element, /** @type {AppContext} */ (this.#context)),
    };
    this.#mountedViews.set(viewName, mountedView);
    return mountedView;
  }
}
