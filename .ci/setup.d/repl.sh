apt_install tmux zsh fish xvfb xclip
