apt_install git
